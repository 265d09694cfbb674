//! Sets up the HTTP/2 connections to etcd.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::net::connector::{Tls, tcp};

/// etcd drops a connection that pings much more often.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Transport = Client<HttpsConnector<HttpConnector>, tonic::body::Body>;

/// How to reach etcd.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) endpoints: Vec<Uri>,
    pub(crate) tls: Tls,
    /// A user and a password.
    pub(crate) login: Option<(String, String)>,
}

pub(super) fn transport(access: &Access) -> Result<Transport> {
    let encrypted = access.endpoints.iter().any(|endpoint| endpoint.scheme_str() == Some("https"));
    ensure!(
        !encrypted || access.tls.authority.is_some(),
        "an https:// endpoint of --etcd needs --etcd-ca"
    );
    Ok(Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_only(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .build(access.tls.connector()?.enable_http2().wrap_connector(tcp())))
}
