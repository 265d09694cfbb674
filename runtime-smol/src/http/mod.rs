//! The HTTP servers: Fission's executor protocol (`/v2`), ebb's API (`/v1`), health and metrics.

mod body;
mod guard;
mod listener;
mod reply;
mod routes;
mod signature;
mod trace;
mod v1;
mod v2;

pub(crate) use guard::Guard;
pub(crate) use listener::Listener;
pub(crate) use routes::Routes;
