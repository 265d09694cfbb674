//! Installs each product, and gives it workloads in its own terms.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Reply, Site, kube, load_program, merged, output_of, pause, request, until, workload_spec,
};
use crate::meter::Process;

const KEDA_PROXY: &str = "/api/v1/namespaces/keda/services/keda-add-ons-http-interceptor-proxy";
const KEDA_SCALER: &str = "keda-add-ons-http-external-scaler.keda:9090";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Product {
    Ebb,
    Knative,
    Keda,
}

pub(super) struct Scaler {
    pub(super) product: Product,
    site: Site,
}

/// Settings that all three products have.
pub(super) struct Settings {
    /// The requests in flight for each pod.
    pub(super) concurrency: u32,
    pub(super) max_replicas: u32,
    /// Whether it keeps its last pod for an hour, and not for Knative's default of a minute.
    pub(super) stays_awake: bool,
    /// This patches the one container.
    pub(super) container: Value,
}

/// How clients reach one workload.
pub(super) struct Entrance {
    pub(super) address: String,
    pub(super) host: String,
}

impl Product {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ebb => "ebb",
            Self::Knative => "Knative",
            Self::Keda => "KEDA",
        }
    }

    /// Those that carry requests come first.
    fn programs(self) -> [&'static [&'static str]; 2] {
        match self {
            Self::Ebb => [&["ebb"], &[]],
            Self::Knative => [&["activator", "queue"], &["autoscaler", "controller", "webhook"]],
            Self::Keda => [
                &["http-interceptor"],
                &[
                    "http-operator",
                    "http-scaler",
                    "keda",
                    "keda-adapter",
                    "keda-admission-webhooks",
                ],
            ],
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { concurrency: 100, max_replicas: 1, stays_awake: true, container: json!({}) }
    }
}

impl Entrance {
    pub(super) fn get(&self, path: &str) -> Reply {
        request("GET", &format!("http://{}{path}", self.address), &[("host", &self.host)], "")
    }
}

impl Scaler {
    pub(super) fn install_ebb() -> Self {
        let site = Site::new();
        let values = format!(
            "image.tag=local,replicas=1,services.enabled=true,functions.enabled=false,namespaces={{{}}}",
            site.namespace
        );
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
        let line = "install ebb --namespace ebb --create-namespace --skip-crds --wait";
        output_of(Command::new("helm").args(line.split(' ')).args([chart, "--set", &values]));
        Self { product: Product::Ebb, site }
    }

    /// This returns `None` if the peer has not been built.
    pub(super) fn install_peer(product: Product) -> Option<Self> {
        let variable = format!("EBB_TEST_{}", product.name().to_uppercase());
        let Some(folder) = std::env::var_os(&variable).map(PathBuf::from) else {
            eprintln!("SKIPPED the rows about {}: {variable} is not set", product.name());
            return None;
        };
        for program in product.programs().concat() {
            load_program(&folder, program, &format!("docker.io/library/{program}:peer"));
        }
        let manifest = folder.join("install.yaml");
        output_of(Command::new("kubectl").args(["apply", "--server-side", "-f"]).arg(manifest));
        let namespace = if product == Product::Knative { "knative-serving" } else { "keda" };
        kubectl(&format!(
            "wait -n {namespace} --for condition=Available deployments --all --timeout 3m"
        ));
        if product == Product::Knative {
            configure_knative();
        }
        Some(Self { product, site: Site::new() })
    }

    pub(super) fn proxies(&self) -> Vec<Process> {
        Process::running(self.product.programs()[0])
    }

    pub(super) fn processes(&self) -> Vec<Process> {
        Process::running(&self.product.programs().concat())
    }

    /// Creates workloads that have no pod, and waits until a request would wake each.
    pub(super) fn deploy(&self, names: &[String], settings: &Settings) {
        for name in names {
            match self.product {
                Product::Ebb => self.create_for_ebb(name, settings),
                Product::Knative => self.create_for_knative(name, settings),
                Product::Keda => self.create_for_keda(name, settings),
            }
        }
        for name in names {
            until(&format!("{} to take on {name}", self.product.name()), || {
                self.has_taken_on(name)
            });
            if self.product == Product::Ebb {
                let idle = if settings.stays_awake { "1h" } else { "1m" };
                let patch = json!({"metadata": {"annotations": {"ebb/idle": idle}}});
                self.site.patch("services", name, &patch);
            }
        }
        until("the pods to go", || self.pods().is_empty());
        // kube-proxy and the products' own proxies learn of them through watches.
        pause(2);
    }

    /// Knative is entered where its ingress would forward to, so it has one proxy fewer than in real use.
    pub(super) fn entrance(&self, name: &str) -> Entrance {
        let host = format!("{}.cluster.local", self.site.host(name));
        let (service, port) = match self.product {
            Product::Ebb | Product::Knative => (self.site.get("services", name), 80),
            Product::Keda => (kube().must("GET", KEDA_PROXY, &Value::Null), 8080),
        };
        Entrance {
            address: format!("{}:{port}", service["spec"]["clusterIP"].as_str().unwrap()),
            host,
        }
    }

    /// The count that the workload's Deployment asks for.
    pub(super) fn replicas(&self, name: &str) -> u64 {
        let suffix = if self.product == Product::Knative { "-deployment" } else { "" };
        let deployment = self.site.get("deployments", &format!("{name}{suffix}"));
        deployment["spec"]["replicas"].as_u64().unwrap()
    }

    /// Those of all its workloads, terminating or not.
    pub(super) fn pods(&self) -> Vec<Value> {
        self.site.list("pods")
    }

    /// Deletes all its workloads, and gives their pods no time to end.
    pub(super) fn clear(&self) {
        let kinds = match self.product {
            Product::Ebb => "services,deployments",
            Product::Knative => "services.serving.knative.dev",
            Product::Keda => "scaledobjects,interceptorroutes,services,deployments",
        };
        let namespace = &self.site.namespace;
        kubectl(&format!("delete {kinds} --all --wait=false -n {namespace}"));
        while !self.site.list("deployments").is_empty() || !self.pods().is_empty() {
            kubectl(&format!("delete pods --all --force --wait=false -n {namespace}"));
            pause(2);
        }
    }

    /// ebb takes a count of zero for a user's, so the workload starts with a pod and is left to fall asleep.
    fn create_for_ebb(&self, name: &str, settings: &Settings) {
        let annotations = json!({
            "ebb/idle": "1s",
            "ebb/concurrency": settings.concurrency.to_string(),
            "ebb/max-replicas": settings.max_replicas.to_string(),
        });
        self.site.deployment(name, &json!({"template": template(name, settings)}));
        self.site.service(name, &json!({"metadata": {"annotations": annotations}}));
    }

    /// The revision gets the workload's name, and so does the Service that leads to it.
    fn create_for_knative(&self, name: &str, settings: &Settings) {
        let mut template = template(name, settings);
        let retention = if settings.stays_awake { "1h" } else { "0s" };
        template["metadata"]["name"] = name.into();
        template["metadata"]["annotations"] = json!({
            "autoscaling.knative.dev/initial-scale": "0",
            "autoscaling.knative.dev/target": settings.concurrency.to_string(),
            "autoscaling.knative.dev/target-utilization-percentage": "100",
            "autoscaling.knative.dev/max-scale": settings.max_replicas.to_string(),
            "autoscaling.knative.dev/scale-to-zero-pod-retention-period": retention,
        });
        let unsupported = json!({"spec": {"terminationGracePeriodSeconds": null}});
        template["spec"]["containers"][0]["ports"][0]["name"] = "http1".into();
        let spec = json!({"template": merged(template, &unsupported)});
        self.create("serving.knative.dev/v1", "Service", name.strip_suffix("-1").unwrap(), &spec);
    }

    fn create_for_keda(&self, name: &str, settings: &Settings) {
        self.site.deployment(name, &json!({"replicas": 0, "template": template(name, settings)}));
        self.site.service(name, &json!({"metadata": {"labels": null, "annotations": null}}));
        let route = json!({
            "target": {"service": name, "port": 80},
            "rules": [{"hosts": [self.entrance(name).host]}],
            "scalingMetric": {"concurrency": {"targetValue": settings.concurrency}},
        });
        self.create("http.keda.sh/v1beta1", "InterceptorRoute", name, &route);
        let metadata = json!({"interceptorRoute": name, "scalerAddress": KEDA_SCALER});
        let scaling = json!({
            "scaleTargetRef": {"name": name},
            "maxReplicaCount": settings.max_replicas,
            "cooldownPeriod": if settings.stays_awake { 3600 } else { 60 },
            "triggers": [{"type": "external-push", "metadata": metadata}],
        });
        self.create("keda.sh/v1alpha1", "ScaledObject", name, &scaling);
    }

    fn has_taken_on(&self, name: &str) -> bool {
        let path = match self.product {
            Product::Ebb => return self.replicas(name) == 0,
            Product::Knative => self.path("serving.knative.dev/v1", "Revision"),
            Product::Keda => self.path("keda.sh/v1alpha1", "ScaledObject"),
        };
        let object = kube().send("GET", &format!("{path}/{name}"), &Value::Null).json();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    fn create(&self, version: &str, kind: &str, name: &str, spec: &Value) {
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        kube().must("POST", &self.path(version, kind), &object);
    }

    fn path(&self, version: &str, kind: &str) -> String {
        format!("/apis/{version}/namespaces/{}/{}s", self.site.namespace, kind.to_lowercase())
    }
}

/// Knative asks that a revision's name begin with that of its own Service, so each has a suffix.
pub(super) fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}-1")).collect()
}

fn template(name: &str, settings: &Settings) -> Value {
    let mut template = workload_spec(name)["template"].take();
    json_patch::merge(&mut template["spec"]["containers"][0], &settings.container);
    template
}

/// The cluster has no registry, and with its default request of CPU the node has no room for 100 sidecars.
fn configure_knative() {
    let deployment = json!({"registries-skipping-tag-resolving": "index.docker.io", "queue-sidecar-cpu-request": "5m"});
    for (name, data) in
        [("deployment", deployment), ("autoscaler", json!({"allow-zero-initial-scale": "true"}))]
    {
        let path = format!("/api/v1/namespaces/knative-serving/configmaps/config-{name}");
        until("Knative's webhook", || {
            kube().send("PATCH", &path, &json!({"data": data})).status == 200
        });
    }
    pause(2);
}

fn kubectl(line: &str) {
    output_of(Command::new("kubectl").args(line.split(' ')));
}
