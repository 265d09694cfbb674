//! Workloads behind Services, and an ebb on the node that manages them.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{Ebb, Site, find, merged, sample_image};

/// Where pods and kube-proxy reach a process that runs on the node.
const NODE_IP: &str = "10.244.0.1";

impl Site {
    /// Each such ebb gets a range of ports of its own, since they all share the node's address.
    pub(crate) fn start_with_services(&self, variables: &[(&str, &str)]) -> Ebb {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
        self.grant_defaults();
        let first = NEXT_PORT.fetch_add(100, Relaxed);
        let ports = format!("{first}-{}", first + 99);
        let defaults =
            [("EBB_SERVICES", "true"), ("EBB_SERVICE_IP", NODE_IP), ("EBB_SERVICE_PORTS", &ports)];
        self.start(&[&defaults, variables].concat())
    }

    /// Creates a Deployment of the sample function, changed by `spec`.
    pub(crate) fn deployment(&self, name: &str, spec: &Value) -> Value {
        self.create(
            "deployments",
            &json!({"metadata": {"name": name}, "spec": merged(workload_spec(name), spec)}),
        )
    }

    /// Creates a labelled Service for it, whose one port speaks HTTP, changed by `patch`.
    pub(crate) fn service(&self, name: &str, patch: &Value) -> Value {
        let base = json!({
            "metadata": {"name": name, "labels": {"ebb/sleep": "true"}, "annotations": {"ebb/idle": "1s"}},
            "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": "web"}]},
        });
        self.create("services", &merged(base, patch))
    }

    /// The name by which clients know a Service.
    pub(crate) fn host(&self, service: &str) -> String {
        format!("{service}.{}.svc", self.namespace)
    }

    #[track_caller]
    pub(crate) fn await_replicas(&self, resource: &str, name: &str, count: u32) {
        self.await_field(resource, name, "/spec/replicas", &count.into());
    }

    #[track_caller]
    pub(crate) fn await_event(&self, reason: &str, words: &str) -> Value {
        let matches =
            |it: &Value| it["reason"] == reason && it["message"].as_str().unwrap().contains(words);
        find(&format!("an Event {reason} that says {words:?}"), || {
            self.list("events").into_iter().find(matches)
        })
    }

    /// What the user has written of each Service and workload, and the names of ebb's slices.
    pub(crate) fn users_objects(&self) -> Value {
        let objects =
            ["services", "deployments", "statefulsets"].into_iter().flat_map(|it| self.list(it));
        let written = objects.map(|object| {
            let metadata = &object["metadata"];
            let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
            annotations.remove("deployment.kubernetes.io/revision");
            json!([
                metadata["name"],
                metadata["uid"],
                metadata["labels"],
                annotations,
                object["spec"]
            ])
        });
        let slices =
            self.list("endpointslices").into_iter().map(|mut it| it["metadata"]["name"].take());
        written.chain(slices.filter(|name| name.as_str().unwrap().contains("-ebb-"))).collect()
    }
}

impl Ebb {
    #[track_caller]
    pub(crate) fn await_service(&self, site: &Site, name: &str, phase: &str) -> Value {
        let path = format!("/v1/services/{}/{name}", site.namespace);
        find(&format!("Service {name} to be {phase}"), || {
            Some(self.get(&path).json()).filter(|report| report["phase"] == phase)
        })
    }
}

pub(crate) fn workload_spec(name: &str) -> Value {
    let container = json!({"name": "app", "image": sample_image(), "ports": [{"name": "web", "containerPort": 8080}]});
    json!({
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false, "containers": [container]},
        },
    })
}
