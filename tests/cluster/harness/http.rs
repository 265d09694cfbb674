use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;
use ureq::tls::TlsConfig;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) content_type: String,
    pub(crate) body: String,
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn assert(&self, status: u16, words: &str) {
        assert!(
            self.status == status && self.body.contains(words),
            "expected {status} with {words:?}, got {self:?}"
        );
    }
}

pub(super) fn agent(tls: TlsConfig) -> ureq::Agent {
    #[expect(deprecated, reason = "kube uses ring, and a second provider would clash with it")]
    let provider = rustls::crypto::ring::default_provider();
    // This fails only if it has been done already.
    _ = provider.install_default();
    let config =
        ureq::Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false);
    config
        .timeout_connect(Some(Duration::from_secs(2)))
        .timeout_global(Some(Duration::from_secs(90)))
        .build()
        .into()
}

/// For many requests in a row.
pub(crate) struct Connection(ureq::Agent);

impl Connection {
    pub(crate) fn new() -> Self {
        Self(agent(TlsConfig::default()))
    }

    pub(crate) fn send_as(&self, token: &str, method: &str, url: &str, body: &str) -> Reply {
        send(&self.0, method, url, &[("authorization", &format!("Bearer {token}"))], body)
    }

    pub(crate) fn send(&self, method: &str, url: &str) -> Reply {
        send(&self.0, method, url, &[], "")
    }
}

/// On a connection of its own. A failure to get any reply has status 0.
pub(crate) fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    send(&agent(TlsConfig::default()), method, url, headers, body)
}

pub(super) fn send(
    agent: &ureq::Agent,
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Reply {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request =
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let response = if body.is_empty() {
        agent.run(request.body(()).unwrap())
    } else {
        agent.run(request.body(body).unwrap())
    };
    match response {
        Ok(mut response) => Reply {
            status: response.status().as_u16(),
            content_type: response
                .headers()
                .get("content-type")
                .map_or("", |value| value.to_str().unwrap())
                .to_owned(),
            body: response.body_mut().with_config().read_to_string().unwrap_or_default(),
        },
        Err(error) => Reply { status: 0, content_type: String::new(), body: error.to_string() },
    }
}

/// Sends these bytes, and reads until the server closes the connection.
pub(crate) fn raw(address: &str, bytes: &str) -> String {
    let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
    let mut reply = Vec::new();
    _ = stream.write_all(bytes.as_bytes());
    _ = stream.read_to_end(&mut reply);
    String::from_utf8(reply).unwrap()
}
