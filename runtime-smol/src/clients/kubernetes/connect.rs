//! Loads a kubeconfig or a service account, and makes a kube client from it.

use anyhow::{Context, Result, anyhow, ensure};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use std::path::Path;
use tower::ServiceBuilder;

use super::transport::Transport;
use crate::net::connector::explain_certificate;

pub(crate) fn client(config: Config) -> Result<Client> {
    client_and_transport(config).map(|(client, _)| client)
}

/// Behind an HTTP proxy the client has kube's own transport, and there is none of ebb's.
pub(super) fn client_and_transport(mut config: Config) -> Result<(Client, Option<Transport>)> {
    let url = &config.cluster_url;
    let is_url = matches!(url.scheme_str(), Some("https" | "http")) && url.host().is_some();
    ensure!(is_url, "the kubeconfig's `server` must begin with https://");
    config.default_retry = false;
    if config.proxy_url.is_some() {
        let client = Client::try_from(config)
            .context("cannot use the proxy that leads to the API server")?;
        return Ok((client, None));
    }
    let connect = || {
        let transport = Transport::new(&config)?;
        anyhow::Ok((over(transport.clone(), &config)?, Some(transport)))
    };
    connect().map_err(explain_certificate).context("cannot use the cluster's credentials")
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

fn over(transport: Transport, config: &Config) -> Result<Client> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| transport.clone().send(request));
    Ok(Client::new(service, config.default_namespace.clone()))
}
