//! Says what a workload is woken for, in the words of its Event.

use std::fmt;

use crate::api::Name;

/// What a workload is woken for.
#[derive(Clone)]
pub(in crate::sources::service) enum Demand {
    Connection {
        service: Name,
        port: u16,
    },
    Follower,
    Command,
    Unmanaged,
    DirectTraffic,
    Rollback,
    /// Its annotations or its group, with the reason in words.
    Directive(&'static str),
}

impl Demand {
    pub(super) fn is_use(&self) -> bool {
        matches!(self, Self::Connection { .. } | Self::Follower | Self::Command)
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connection { service, port } => {
                return write!(f, "a client has connected to port {port} of Service {service}");
            }
            Self::Follower => "a client has connected to one of its Services",
            Self::Command => "someone has asked for that with `ebb wake`",
            Self::Unmanaged => "ebb no longer manages it",
            Self::Directive(reason) => reason,
            Self::DirectTraffic => "connections could reach it without passing through ebb",
            Self::Rollback => "it has been rolled back",
        })
    }
}
