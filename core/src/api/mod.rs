//! The part of the Kubernetes API that the core speaks: requests, responses and their HTTP form.

mod kind;
mod object;
mod rejection;
mod request;
mod response;

pub use kind::Kind;
pub use object::{Labels, Metadata, Name, Object, ObjectName, Version};
pub(crate) use object::{is_dns_label, is_dns_subdomain};
pub use rejection::{Refusal, Rejection};
pub use request::{Request, RequestId, Subresource, Verb};
pub use response::{Outcome, Response};
