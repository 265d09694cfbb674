//! The Helm chart, with the image that `deploy/image load` has made.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Load, Site, cluster, ebb, kube, output_of, request, sample_image, until};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/functions.fission.io";

/// ebb lives in `home`, at the `restricted` level, and watches `site`.
struct Release {
    home: Site,
    site: Site,
    skips_crds: bool,
}

impl Release {
    fn new(skips_crds: bool) -> Self {
        let site = Site::alone();
        let home = site.neighbour();
        let labels =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        kube().must("PATCH", &format!("/api/v1/namespaces/{}", home.namespace), &labels);
        Self { home, site, skips_crds }
    }

    fn helm(&self, arguments: &[&str]) {
        output_of(Command::new("helm").args(arguments).args([
            "-n",
            &self.home.namespace,
            "--wait",
            "--timeout=2m",
        ]));
    }

    fn upgrade(&self, values: &str) {
        let base = format!(
            "image.tag=local,leases.etcd.image=etcd:local,namespaces={{{}}}",
            self.site.namespace
        );
        let crds = format!("--skip-crds={}", self.skips_crds);
        self.helm(&["upgrade", "--install", "r", CHART, &crds, "--set", &base, "--set", values]);
    }

    /// With nothing but the kubeconfig.
    fn ebb(&self, line: &str) -> Option<String> {
        let output =
            ebb(&[&line.split(' ').collect::<Vec<_>>()[..], &["--home", &self.home.namespace]]
                .concat());
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn migrate(&self, store: &str) {
        let line =
            format!("exec -n {} deploy/r -- /ebb lease migrate --to {store}", self.home.namespace);
        assert!(output_of(Command::new("kubectl").args(line.split(' '))).starts_with("moved "));
    }

    fn run_function(&self) -> String {
        let line = format!(
            "run web -n {} --image {} --port 8080 --idle 1h",
            self.site.namespace,
            sample_image()
        );
        let url = self.ebb(&line).unwrap().trim().to_owned();
        until("the gateway", || request("GET", &url, &[], "").status == 200);
        url
    }

    /// All that must come through unchanged.
    fn state(&self) -> Value {
        let pods: Value = self
            .site
            .list("pods")
            .iter()
            .map(|pod| {
                json!([
                    pod["metadata"]["uid"],
                    pod["status"]["containerStatuses"][0]["restartCount"]
                ])
            })
            .collect();
        let (crd, token) =
            (kube().must("GET", CRD, &Value::Null), self.home.get("secrets", "r")["data"].take());
        json!([
            self.site.list("functions"),
            pods,
            crd["metadata"]["generation"],
            crd["spec"],
            token
        ])
    }
}

#[test]
fn an_install_two_upgrades_and_an_uninstall_lose_no_request_function_pod_or_lease() {
    let release = Release::new(false);
    kube().remove_crd();
    cluster(&["volume"]);
    release.upgrade("leases.enabled=true,leases.store=etcd");
    let url = release.run_function();
    until("leases", || release.ebb("lease new kept --term 1m").is_some());
    let doctor = ["exec", "-n", &release.home.namespace, "deploy/r", "--", "/ebb", "doctor"];
    let findings = output_of(Command::new("kubectl").args(doctor));
    let sound =
        findings.lines().filter(|line| line.starts_with("ok") && !line.contains("Autoscaling"));
    assert_eq!(sound.count(), 5, "{findings}");
    // A new id must be a label value. Ending one with a slash must get through the API server's proxy.
    assert!(release.ebb("lease new job/1").is_none() && release.ebb("lease end job/1").is_some());
    let etcd = format!("https://r-etcd.{}.svc:2379/health", release.home.namespace);
    assert!(
        !Command::new("curl").args(["-sk", "--noproxy", "*", &etcd]).status().unwrap().success()
    );

    // These are the steps for a full etcd, in docs/guides/operate.md.
    for step in ["defrag", "alarm disarm"] {
        let home = &release.home.namespace;
        let line = format!(
            "exec -n {home} r-etcd-0 -- etcdctl --endpoints https://r-etcd.{home}.svc:2379 --cacert /tls/ca.crt --cert /tls/tls.crt --key /tls/tls.key {step}"
        );
        output_of(Command::new("kubectl").args(line.split(' ')));
    }

    let before = release.state();
    let token = BASE64_STANDARD.decode(before[4]["apiToken"].as_str().unwrap()).unwrap();
    let token = String::from_utf8(token).unwrap();
    let lease = format!("http://r.{}.svc:8888/v1/leases/kept/keepalive", release.home.namespace);
    let requests = Load::start(4, move |connection, _| connection.send("POST", &url));
    let renewals =
        Load::start(2, move |connection, _| connection.send_as(&token, "POST", &lease, ""));
    for values in ["podAnnotations.round=one", "gateway.viaService=true,networkPolicy.enabled=true"]
    {
        let old = release.home.pods();
        release.upgrade(&format!("leases.enabled=true,{values}"));
        let remaining =
            || release.home.pods().into_iter().filter(|pod| old.contains(pod)).collect::<Vec<_>>();
        until("the old pods to go", || remaining() == ["r-etcd-0"]);
        assert_eq!(release.state(), before);
    }
    renewals.assert_none_failed("renewals");
    release.migrate("kubernetes");
    release.upgrade("leases.enabled=true,leases.store=kubernetes,gateway.viaService=true");
    until("the lease in its new store", || release.ebb("lease renew kept").is_some());
    requests.assert_none_failed("requests");
    release.helm(&["uninstall", "r"]);
    let mut after = release.state();
    assert_eq!(after[0][0]["status"]["conditions"][0]["reason"], "Uninstalled");
    for pointer in ["/0/0/status", "/0/0/metadata/resourceVersion", "/0/0/metadata/managedFields"] {
        *after.pointer_mut(pointer).unwrap() = before.pointer(pointer).unwrap().clone();
    }
    assert_eq!(after, before);
    kube().remove_crd();
    kube().install_crd();
}

/// With `EBB_TEST_CRD`, that is Fission's.
#[test]
fn a_function_crd_that_is_there_already_is_left_as_it_is() {
    let release = Release::new(true);
    let function = release.site.function("early", &json!({}));
    let crd = kube().must("PATCH", CRD, &json!({"spec": {"names": {"shortNames": ["theirs"]}}}));
    // Helm 3 passes over a CRD that exists. Helm 4 applies the chart's, and stops at the conflict.
    let careless = ["install", "r", CHART, "-n", &release.home.namespace, "--set=image.tag=local"];
    Command::new("helm").args(careless).output().unwrap();
    assert_eq!(kube().must("GET", CRD, &Value::Null)["spec"], crd["spec"]);
    for values in ["gateway.enabled=false", "allNamespaces=true", "allNamespaces=false"] {
        release.upgrade(values);
    }
    release.run_function();
    release.helm(&["uninstall", "r"]);
    assert_eq!(kube().must("GET", CRD, &Value::Null)["spec"], crd["spec"]);
    assert_eq!(release.site.get("functions", "early")["spec"], function["spec"]);
}
