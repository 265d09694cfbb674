//! With `--access-log`, writes a line for each request and each TCP connection that ebb relays.

use std::net::SocketAddr;
use std::time::Duration;

use ebb_core::api::ObjectName;
use http::{HeaderValue, Method, Request};

use super::logs::log_fields;

/// A client chooses the path, and must not be able to fill the log with one request.
const PATH_CHARS_MAX: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct AccessLog {
    pub(super) is_on: bool,
}

/// What is logged of a request. The query and the headers are left out, because they can hold secrets.
pub(crate) struct Access {
    client: HeaderValue,
    method: Method,
    path: String,
}

impl AccessLog {
    pub(crate) fn begin<B>(self, client: &HeaderValue, request: &Request<B>) -> Option<Access> {
        self.is_on.then(|| Access {
            client: client.clone(),
            method: request.method().clone(),
            path: request.uri().path().chars().take(PATH_CHARS_MAX).collect(),
        })
    }

    pub(crate) fn connection(
        self,
        service: &ObjectName,
        client: SocketAddr,
        outcome: &str,
        lasted: Duration,
    ) {
        if self.is_on {
            let client = client.ip().to_canonical();
            tracing::info!(object = %service, %client, outcome, seconds = lasted.as_secs_f64(), "connection");
        }
    }
}

impl Access {
    pub(crate) fn end(self, subject: Option<&ObjectName>, status: u16, took: Duration) {
        let (function, object) = log_fields(subject);
        let Self { client, method, path } = self;
        let client = client.to_str().unwrap_or_default();
        tracing::info!(function, object, client, %method, path, status, seconds = took.as_secs_f64(), "request");
    }
}
