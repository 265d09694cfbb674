//! Calls a running ebb's `/v1`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, clap::Args)]
pub(crate) struct Client {
    /// The ebb to call. Its token, or a lease's own, is taken from EBB_API_TOKEN
    #[arg(
        long,
        global = true,
        env = "EBB_SERVER",
        value_name = "URL",
        default_value = "http://127.0.0.1:8888"
    )]
    server: String,
    /// The request waits for a wake, which has a time-out of its own.
    #[arg(skip)]
    patient: bool,
}

/// An answer of any status.
pub(super) struct Reply {
    pub(super) status: u16,
    body: Value,
}

impl Client {
    pub(super) fn patient(&self) -> Self {
        Self { patient: true, ..self.clone() }
    }

    pub(super) fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        // This fails only if it has been done already.
        _ = crate::crypto::provider().install_default();
        let agent: ureq::Agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(TIMEOUT))
            .timeout_global((!self.patient).then_some(TIMEOUT))
            .build()
            .into();
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server.trim_end_matches('/')));
        if let Some(token) = std::env::var("EBB_API_TOKEN").ok().filter(|token| !token.is_empty()) {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        let request = request
            .body(if body.is_null() { String::new() } else { body.to_string() })
            .context("--server or EBB_API_TOKEN is ill-formed")?;
        let mut response = agent.run(request).with_context(|| {
            format!("cannot reach ebb at {}; name it with --server", self.server)
        })?;
        let body = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
        Ok(Reply { status: response.status().as_u16(), body })
    }

    /// The items of every page.
    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let mut page = self
                .send(
                    "GET",
                    &format!("{path}{joint}limit=1000&continue={}", escape(&token)),
                    &Value::Null,
                )?
                .success()?;
            items.append(page["items"].as_array_mut().context("that server is not an ebb")?);
            match page["continue"].as_str() {
                Some(next) => next.clone_into(&mut token),
                None => return Ok(items),
            }
        }
    }
}

impl Reply {
    pub(super) fn success(self) -> Result<Value> {
        match self.body["detail"].as_str() {
            _ if (200..300).contains(&self.status) => Ok(self.body),
            Some(detail) => bail!("{detail}"),
            None => bail!("the server answered {}", self.status),
        }
    }
}

pub(super) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
