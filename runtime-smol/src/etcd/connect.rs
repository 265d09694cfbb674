use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// etcd drops a connection that pings much more often.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Transport = Client<HttpsConnector<HttpConnector>, tonic::body::Body>;

/// How to reach etcd.
pub(crate) struct Access {
    pub(crate) endpoints: Vec<Uri>,
    pub(crate) authority: Option<PathBuf>,
    /// A certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    /// A user and a password.
    pub(crate) login: Option<(String, String)>,
}

pub(super) fn transport(access: &Access) -> Result<Transport> {
    let encrypted = access.endpoints.iter().any(|endpoint| endpoint.scheme_str() == Some("https"));
    ensure!(
        !encrypted || access.authority.is_some(),
        "an https:// endpoint of --etcd needs --etcd-ca"
    );
    let mut roots = RootCertStore::empty();
    if let Some(path) = &access.authority {
        roots.add_parsable_certificates(certificates(path)?);
    }
    let tls = ClientConfig::builder_with_provider(crate::crypto::provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let tls = match &access.identity {
        None => tls.with_no_client_auth(),
        Some((certificate, key)) => {
            // The parser's own error can quote the file.
            let key = PrivateKeyDer::from_pem_file(key)
                .ok()
                .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
            tls.with_client_auth_cert(certificates(certificate)?, key)
                .context("--etcd-key does not fit --etcd-cert")?
        }
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    Ok(Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_only(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build(
            HttpsConnectorBuilder::new()
                .with_tls_config(tls)
                .https_or_http()
                .enable_http2()
                .wrap_connector(tcp),
        ))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok()
        .filter(|all| !all.is_empty())
        .with_context(|| format!("cannot read a PEM certificate from {}", path.display()))
}
