//! Calls the `/v1` API of a running ebb, either directly or through the API server's proxy.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ebb_core::api::Name;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::ListParams;
use kube::{Resource, ResourceExt};
use serde_json::Value;

use super::cluster::{Cluster, Kubeconfig, Reply, block_on, wait};
use super::values::name;
use crate::net::connector::{Tls, tcp};
use crate::net::headers::PROXIED_AUTHORIZATION;

const TIMEOUT: Duration = Duration::from_secs(10);
const LOCAL: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8888);
/// The chart puts these on its Service.
const SELECTOR: &str = "ebb/api=true";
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
    connection: Arc<OnceLock<Connection>>,
    /// The request waits for a wake, which has a time-out of its own.
    #[arg(skip)]
    patient: bool,
}

struct Connection {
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
        let Connection { base, token, proxy } = self.connection()?;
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
        self.list_if_served(path)?
    }

    /// The inner error says that this ebb does not serve such things, or not in that namespace.
    pub(super) fn list_if_served(&self, path: &str) -> Result<Result<Vec<Value>>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let path = format!("{path}{joint}limit=1000&continue={}", escape(&token));
            let reply = self.send("GET", &path, &Value::Null)?;
            if matches!(reply.status, 400 | 404) {
                return Ok(reply.success().map(|_| items));
            }
            let mut page = reply.success()?;
            items.append(page["items"].as_array_mut().context("that server is not an ebb")?);
            match page["continue"].as_str() {
                Some(next) => next.clone_into(&mut token),
                None => return Ok(Ok(items)),
            }
        }
    }

    fn connection(&self) -> Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let token = std::env::var("EBB_API_TOKEN").ok().filter(|token| !token.is_empty());
        let means_a_cluster = self.home.is_some() || self.kubeconfig.context.is_some();
        let local = || {
            (!means_a_cluster && TcpStream::connect_timeout(&LOCAL, TIMEOUT).is_ok())
                .then(|| format!("http://{LOCAL}"))
        };
        let connection = match self.server.clone().or_else(local) {
            Some(server) => {
                Connection { base: server.trim_end_matches('/').into(), token, proxy: None }
            }
            None => self
                .find_installed(token)
                .context("cannot reach ebb; name it with --server, or its namespace with --home")?,
        };
        Ok(self.connection.get_or_init(|| connection))
    }

    /// It looks in one namespace alone, since anyone could label a Service in another.
    fn find_installed(&self, token: Option<String>) -> Result<Connection> {
        let cluster = Cluster::connect(&self.kubeconfig)?;
        let home = self.home.as_deref().unwrap_or("ebb");
        let services =
            wait(cluster.api::<Service>(home).list(&ListParams::default().labels(SELECTOR)))?;
        let service = match &services.items[..] {
            [service] => service,
            [] => bail!("none is installed in namespace {home}"),
            _ => bail!("more than one is installed in namespace {home}"),
        };
        let stored_token = || {
            let name = service
                .annotations()
                .get(TOKEN_SECRET)
                .with_context(|| format!("its Service has no annotation {TOKEN_SECRET}"))?;
            let token = wait(cluster.api::<Secret>(home).get(name))?
                .data
                .unwrap_or_default()
                .remove("apiToken");
            String::from_utf8(token.unwrap_or_default().0)
                .ok()
                .context("its Secret's apiToken is not text")
        };
        let token = Some(token.map_or_else(stored_token, Ok)?);
        let base =
            format!("{}/{}:api/proxy", Service::url_path(&(), Some(home)), service.name_any());
        Ok(Connection { base, token, proxy: Some(cluster) })
    }
}

fn send_straight(request: http::Request<String>, timeout: Option<Duration>) -> Result<Reply> {
    let mut tcp = tcp();
    tcp.set_connect_timeout(Some(TIMEOUT));
    let connector =
        Tls { authority: None, identity: None }.connector()?.enable_http1().wrap_connector(tcp);
    block_on(timeout, async {
        let client =
            hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector);
        let response = client
            .request(request)
            .await
            .map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))?;
        Reply::read(response).await
    })
}

pub(super) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
