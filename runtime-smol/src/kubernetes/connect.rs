use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Together these find a dead connection within 15 s.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn client(mut config: Config) -> Result<Client> {
    let url = &config.cluster_url;
    let is_url = matches!(url.scheme_str(), Some("https" | "http")) && url.host().is_some();
    ensure!(is_url, "the kubeconfig's `server` must begin with https://");
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return Client::try_from(config)
            .context("cannot use the proxy that leads to the API server");
    }
    multiplexed(&config).context("cannot use the cluster's credentials")
}

pub(crate) async fn load(path: Option<&Path>, context: Option<String>) -> Result<Config> {
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path),
        None if in_pod && !named && context.is_none() => {
            return Config::incluster().context("cannot use the pod's service account");
        }
        None => Kubeconfig::read(),
    };
    let kubeconfig = kubeconfig.map_err(|error| match error {
        // The parser's own message quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is not valid; `kubectl config view` says why")
        }
        error => anyhow!("{error}; name a cluster with --kubeconfig or KUBECONFIG"),
    })?;
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
    config.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
}

/// kube's own transport takes a connection for each watch, and does not notice when one dies.
/// This one puts them all on one HTTP/2 connection, and pings it.
fn multiplexed(config: &Config) -> Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let transport = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .build(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport);
    Ok(Client::new(service, config.default_namespace.clone()))
}
