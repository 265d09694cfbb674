use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::Value;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::http::{Reply, agent, send};
use super::until;

pub(super) const SERVER: &str = "https://127.0.0.1:6443";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// The API server, as the admin, whom the audit log leaves out.
pub(crate) struct Kube {
    agent: ureq::Agent,
    authorization: String,
}

pub(super) fn cluster_file(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("CLUSTER_DIR").expect("run these tests with `tests/run cluster`"),
    )
    .join(path)
}

pub(crate) fn kube() -> &'static Kube {
    static KUBE: LazyLock<Kube> = LazyLock::new(|| {
        let authority =
            Certificate::from_pem(&std::fs::read(cluster_file("pki/ca.crt")).unwrap()).unwrap();
        let tokens = std::fs::read_to_string(cluster_file("pki/tokens.csv")).unwrap();
        let kube = Kube {
            agent: agent(
                TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build(),
            ),
            authorization: format!("Bearer {}", tokens.split(',').next().unwrap()),
        };
        kube.remove_crd();
        kube.install_crd();
        kube
    });
    &KUBE
}

/// Whether the tests run against ebb's own CRD, and not the one that `EBB_TEST_CRD` names.
pub(crate) fn crd_is_ebbs() -> bool {
    std::env::var_os("EBB_TEST_CRD").is_none()
}

pub(crate) fn crd() -> &'static Value {
    static CRD: LazyLock<Value> = LazyLock::new(|| {
        let yaml = match std::env::var_os("EBB_TEST_CRD") {
            Some(path) => std::fs::read(path).unwrap(),
            None => super::ebb(&["crd"]).stdout,
        };
        serde_saphyr::from_slice(&yaml).unwrap()
    });
    &CRD
}

impl Kube {
    pub(crate) fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let headers =
            [("authorization", self.authorization.as_str()), ("content-type", content_type)];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        send(&self.agent, method, &format!("{SERVER}{path}"), &headers, &body)
    }

    /// Sends a request of the core's, in the form that the core gives it.
    pub(crate) fn perform(&self, request: &ebb_core::api::Request) -> Reply {
        let headers = [&request.headers()[..], &[("authorization", &self.authorization)]].concat();
        send(
            &self.agent,
            request.method(),
            &format!("{SERVER}{}", request.path()),
            &headers,
            &request.body(),
        )
    }

    #[track_caller]
    pub(crate) fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let reply = self.send(method, path, body);
        assert!((200..300).contains(&reply.status), "{method} {path}: {reply:?}");
        reply.json()
    }

    pub(crate) fn install_crd(&self) {
        self.must("POST", CRDS, crd());
        until("the CRD", || {
            self.send("GET", "/apis/fission.io/v1/functions", &Value::Null).status == 200
        });
    }

    pub(crate) fn remove_crd(&self) {
        until("the CRD to go", || {
            self.send("DELETE", &format!("{CRDS}/functions.fission.io"), &Value::Null).status == 404
        });
    }
}
