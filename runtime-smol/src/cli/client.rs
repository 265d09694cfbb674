//! Calls a running ebb's `/v1`: straight, or through the API server if it is installed in a cluster.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ebb_core::api::Name;
use serde_json::Value;

use super::cluster::{Cluster, Kubeconfig, Reply};
use super::output::text;
use super::values::name;
use crate::http::PROXIED_AUTHORIZATION;

const TIMEOUT: Duration = Duration::from_secs(10);
const LOCAL: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8888);
/// The chart puts these on its Service.
const SELECTOR: &str = "ebb%2Fapi%3Dtrue";
const TOKEN_SECRET: &str = "ebb/token-secret";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Client {
    /// The ebb to call, with the token in EBB_API_TOKEN [default: http://127.0.0.1:8888 if that
    /// listens, or else the one that is installed in the cluster]
    #[arg(long, global = true, env = "EBB_SERVER", value_name = "URL")]
    server: Option<String>,
    /// The namespace in which ebb is installed [default: ebb]
    #[arg(long, global = true, env = "EBB_HOME", value_name = "NS", value_parser = name)]
    home: Option<Name>,
    #[command(flatten)]
    pub(super) kubeconfig: Kubeconfig,
    #[arg(skip)]
    way: Arc<OnceLock<Way>>,
    /// The request waits for a wake, which has a time-out of its own.
    #[arg(skip)]
    patient: bool,
}

struct Way {
    /// What paths are appended to.
    base: String,
    token: Option<String>,
    proxy: Option<Cluster>,
}

impl Client {
    pub(super) fn patient(&self) -> Self {
        Self { patient: true, ..self.clone() }
    }

    pub(super) fn send(&self, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let Way { base, token, proxy } = self.way()?;
        let mut request = http::Request::builder().method(method).uri(format!("{base}{path}"));
        if let Some(token) = token {
            let header = if proxy.is_some() { PROXIED_AUTHORIZATION } else { "authorization" };
            request = request.header(header, format!("Bearer {}", token.trim()));
        }
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = request.body(body).context("--server or EBB_API_TOKEN is ill-formed")?;
        let timeout = (!self.patient).then_some(TIMEOUT);
        match proxy {
            Some(cluster) => cluster.exchange(request, timeout),
            None => send_straight(request, timeout)
                .with_context(|| format!("cannot reach ebb at {base}; name it with --server")),
        }
    }

    /// The items of every page.
    pub(super) fn list(&self, path: &str) -> Result<Vec<Value>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let path = format!("{path}{joint}limit=1000&continue={}", escape(&token));
            let mut page = self.send("GET", &path, &Value::Null)?.success()?;
            items.append(page["items"].as_array_mut().context("that server is not an ebb")?);
            match page["continue"].as_str() {
                Some(next) => next.clone_into(&mut token),
                None => return Ok(items),
            }
        }
    }

    fn way(&self) -> Result<&Way> {
        if let Some(way) = self.way.get() {
            return Ok(way);
        }
        let token = std::env::var("EBB_API_TOKEN").ok().filter(|token| !token.is_empty());
        let means_a_cluster = self.home.is_some() || self.kubeconfig.context.is_some();
        let local = || {
            (!means_a_cluster && TcpStream::connect_timeout(&LOCAL, TIMEOUT).is_ok())
                .then(|| format!("http://{LOCAL}"))
        };
        let way = match self.server.clone().or_else(local) {
            Some(server) => Way { base: server.trim_end_matches('/').into(), token, proxy: None },
            None => self
                .find_installed(token)
                .context("cannot reach ebb; name it with --server, or its namespace with --home")?,
        };
        Ok(self.way.get_or_init(|| way))
    }

    /// It looks in one namespace alone, since anyone could label a Service in another.
    fn find_installed(&self, token: Option<String>) -> Result<Way> {
        let (cluster, home) =
            (Cluster::connect(&self.kubeconfig)?, self.home.as_deref().unwrap_or("ebb"));
        let root = format!("/api/v1/namespaces/{home}");
        let services =
            cluster.get(&format!("{root}/services?labelSelector={SELECTOR}"))?.success()?;
        let service = &services["items"][0]["metadata"];
        ensure!(service.is_object(), "none is installed in namespace {home}");
        ensure!(services["items"][1].is_null(), "more than one is installed in namespace {home}");
        let stored = || {
            let secret =
                format!("{root}/secrets/{}", escape(text(&service["annotations"][TOKEN_SECRET])));
            let encoded = cluster.get(&secret)?.success()?["data"]["apiToken"].take();
            let token = BASE64_STANDARD
                .decode(text(&encoded))
                .ok()
                .and_then(|it| String::from_utf8(it).ok());
            token.context("its Secret's apiToken is not text")
        };
        let token = Some(token.map_or_else(stored, Ok)?);
        Ok(Way {
            base: format!("{root}/services/{}:api/proxy", text(&service["name"])),
            token,
            proxy: Some(cluster),
        })
    }
}

fn send_straight(request: http::Request<String>, timeout: Option<Duration>) -> Result<Reply> {
    // This fails only if it has been done already.
    _ = crate::connector::provider().install_default();
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    let agent: ureq::Agent =
        config.timeout_connect(Some(TIMEOUT)).timeout_global(timeout).build().into();
    let mut response = agent.run(request)?;
    let body = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
    Ok(Reply { status: response.status().as_u16(), body })
}

pub(super) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
