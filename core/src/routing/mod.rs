//! Gets each request that arrives at the gateway to a pod.
//!
//! [`Requests`] is the table of all requests, and each workload has a [`Backend`] with its
//! [`Endpoints`] and its queue. A source says how the workload may be reached at the moment, as a
//! [`Route`]. A request waits until there is an endpoint for it, and [`Endpoints::choose`] picks
//! the pod. The runtime carries the bytes, and reports when a connection fails or a request ends.

mod endpoint;
mod endpoints;
mod requests;
mod resend;
mod room;
mod route;

pub(crate) use endpoint::Endpoint;
pub(crate) use endpoints::Endpoints;
pub(crate) use requests::{Backend, Finished, Requests, Terms};
pub use resend::{Attempts, Resend, Unanswered};
pub(crate) use room::{Load, PerPod, Room};
pub(crate) use route::{PodFilter, PreferredPorts, Route, Via};
