/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "kube uses ring, and a second provider would clash with it")]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
