//! The part of the Kubernetes API that the core speaks: requests, responses and their HTTP form.

mod kind;
mod object;
mod pod_events;
mod rejection;
mod request;
mod response;

pub use kind::Kind;
pub(crate) use object::{
    COMMAND_NOT_EXECUTABLE, COMMAND_NOT_FOUND, is_dns_label, is_dns_subdomain,
};
pub use object::{Labels, Metadata, Name, Object, ObjectName, Version};
pub use rejection::{Refusal, Rejection};
pub use request::{Request, RequestId, Subresource, Verb};
pub use response::{Outcome, Response};
