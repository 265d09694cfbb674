//! The part of the Kubernetes API that the core speaks: requests, responses and their HTTP form.

mod discovery;
mod field_manager;
mod kind;
mod object;
mod pod;
mod pod_events;
mod pod_requests;
pub(crate) mod quantity;
mod rejection;
mod request;
mod response;

pub use discovery::ApiResource;
pub(crate) use field_manager::FIELD_MANAGER;
pub use kind::Kind;
pub(crate) use object::{
    AMBIENT_MESH, COMMAND_NOT_EXECUTABLE, COMMAND_NOT_FOUND, DELETION_COST, LEASE_LABEL,
    is_dns_label, is_dns_subdomain, is_label_value,
};
pub use object::{Labels, Metadata, Name, Object, ObjectName, Version};
pub use pod_requests::PodRequests;
pub use rejection::{Refusal, Rejection};
pub use request::{Request, RequestId, Subresource, Verb};
pub use response::{Outcome, Response};
