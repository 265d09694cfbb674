//! TCP and TLS for the clients of etcd, other executors, openYuanrong's frontend and a collector of spans.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_rustls::builderstates::WantsProtocols1;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "kube uses ring, and a second provider would clash with it")]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Whom to trust, and what to show.
#[derive(Clone)]
pub(crate) struct Tls {
    /// Without one, the public authorities.
    pub(crate) authority: Option<PathBuf>,
    /// A certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub(crate) fn connector(&self) -> Result<HttpsConnectorBuilder<WantsProtocols1>> {
        let mut roots = RootCertStore::empty();
        match &self.authority {
            Some(path) => {
                let (added, _) = roots.add_parsable_certificates(certificates(path)?);
                ensure!(added > 0, "{} holds no usable certificate", path.display());
            }
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let tls = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let tls = match &self.identity {
            None => tls.with_no_client_auth(),
            Some((certificate, path)) => {
                // The parser's own error can quote the file.
                let key = PrivateKeyDer::from_pem_file(path)
                    .ok()
                    .with_context(|| format!("cannot read a PEM key from {}", path.display()))?;
                tls.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| {
                    let [certificate, key] = [certificate, path].map(|path| path.display());
                    let what = match error {
                        rustls::Error::InconsistentKeys(_) => {
                            format!("the key {key} does not fit its certificate")
                        }
                        rustls::Error::InvalidCertificate(_) => {
                            format!("cannot use the certificate {certificate}")
                        }
                        _ => format!("cannot use the key {key}"),
                    };
                    explain_certificate(error.into()).context(what)
                })?
            }
        };
        Ok(HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http())
    }
}

/// Puts rustls's word for an X.509 version 1 certificate into plain words. Go accepts those, and
/// `openssl x509 -req` long made them unless it was given an extension.
pub(crate) fn explain_certificate(error: anyhow::Error) -> anyhow::Error {
    if format!("{error:#}").contains("UnsupportedCertVersion") {
        anyhow!(
            "it is an X.509 version 1 certificate, and only version 3 is supported; issue it again with an extension, such as extendedKeyUsage"
        )
    } else {
        error
    }
}

/// What a [`Tls::connector`] wraps.
pub(crate) fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok()
        .filter(|all| !all.is_empty())
        .with_context(|| format!("cannot read a PEM certificate from {}", path.display()))
}
