//! The sockets, TLS and HTTP headers that ebb's servers and clients have in common.

pub(crate) mod connector;
pub(crate) mod dial;
pub(crate) mod headers;
pub(crate) mod keepalive;
#[cfg(test)]
pub(crate) mod random_requests;
pub(crate) mod socket;
