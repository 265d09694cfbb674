//! The HTTP servers: Fission's executor protocol (`/v2`), ebb's API (`/v1`), health and metrics.

mod body;
mod connection;
mod guard;
mod peer;
mod reply;
mod routes;
mod signature;
mod stock;
mod trace;
mod v1;
mod v2;

pub(crate) use connection::converse;
pub(crate) use guard::{Guard, PROXIED_AUTHORIZATION, bearer_token};
pub(crate) use routes::Routes;
pub(crate) use stock::StockExecutor;
pub(crate) use trace::trace_id;
