//! Makes a world of Deployments and StatefulSets behind labelled Services. It has few faults, or none,
//! because a lost connection counts against ebb only while the world is calm.

use std::time::Duration;

use serde_json::{Value, json};
use strum::VariantArray;

use super::{Dice, Maker, raced, typed};
use crate::scenario::{ApiFault, Scenario, Span};

/// Each has a Service and a workload of its name. The Service `admin` selects the pods of `web` too.
const APPS: [(&str, &str); 3] =
    [("web", "Deployment"), ("db", "StatefulSet"), ("team/api", "Deployment")];

/// Steps that excuse no lost connection.
const ORDERLY: [Maker; 6] = [
    |d| d.label(None),
    |d| d.label(Some("true")),
    |d| json!({"gitOps": {"for": d.span(900), "ignores": d.pick([None, Some("selector"), Some("replicas")])}}),
    |d| json!({"connect": {"service": d.app().0, "lasting": d.pick(["3s", "40s", "200s"]), "silent": d.random.bool()}}),
    |d| d.annotate(),
    |_| {
        let policy = json!({"kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": {"podSelector": {"matchLabels": {"app": "web"}}}});
        json!({"apply": policy})
    },
];

const EDITS: [Maker; 8] = [
    |d| d.patch_workload(|d| json!({"replicas": d.pick([0, 1, 3])})),
    |d| d.patch_workload(|d| json!({"template": {"spec": {"containers": d.containers()}}})),
    |d| json!({"patch": {"kind": "Service", "name": d.app().0, "merge": {"spec": {"ports": d.ports()}}}}),
    |d| json!({"patch": {"kind": "Service", "name": "web", "merge": {"spec": {"selector": {"app": d.pick(["web", "db"])}}}}}),
    |d| json!({"patch": {"kind": "Service", "name": d.app().0, "merge": {"spec": {"selector": {"ebb/proxied": d.pick([None, Some("true")])}}}}}),
    |d| {
        let (name, kind) = d.app();
        d.pick([
            json!({"delete": {"kind": "Service", "name": name}}),
            json!({"delete": {"kind": kind, "name": name}}),
            json!({"killPod": name}),
        ])
    },
    |d| {
        let (name, kind) = d.app();
        let manifests = [d.service(name, name), d.workload(name, kind)];
        json!({"apply": d.pick(manifests)})
    },
    |d| json!({"delete": {"kind": "EndpointSlice", "name": format!("{}-ebb-ipv4", d.app().0)}}),
];

const FAULTS: [Maker; 6] = [
    |d| {
        let fault = ApiFault::VARIANTS[d.random.usize(..ApiFault::VARIANTS.len())];
        let only =
            d.pick(["", "", "patch", "endpointslices", "patch deployments", "services", "list"]);
        json!({"api": {"fault": fault, "for": d.span(120), "percent": d.pick([None, Some(50), Some(10)]), "only": only}})
    },
    |d| json!({"stallWatch": {"kind": d.watched_kind(), "for": d.span(120)}}),
    |d| json!({"breakWatch": {"kind": d.watched_kind(), "expired": d.random.bool()}}),
    |d| json!({d.pick(["outage", "pause", "stallController"]): d.span(60)}),
    |d| json!({"crash": {"down": d.span(20), "afterWrites": d.pick([0, 1, 1, 2, 3])}}),
    |d| json!({"restart": d.span(10)}),
];

const OF_REPLICAS: [Maker; 3] = [
    |d| json!({"follower": {"partition": {"for": d.span(30), "fromApiToo": d.random.bool()}}}),
    |d| json!({"partition": {"for": d.span(40), "fromApiOnly": d.random.bool()}}),
    |d| json!({"follower": {"crash": {"down": d.span(60)}}}),
];

impl Dice {
    pub(super) fn world_of_services(&mut self, seed: u64) -> Scenario {
        let storm = self.random.u64(300..1000);
        let replicas = self.pick([None, None, Some(2), Some(2), Some(3)]);
        let ebb = json!({
            "services": true,
            "replicas": replicas,
            "servicePorts": self.pick([None, None, Some(40), Some(5)]),
            "namespaces": self.pick([json!([]), json!(["default", "team"])]),
        });
        let world = json!({
            "podStart": self.pick(["50ms", "2s", "2s", "8s"]),
            "images": {"app:1": {"listensAfter": self.pick(["0s", "0s", "300ms"])}, "broken": {"fails": self.pick(["imagePull", "unschedulable"])}},
            "proxyLag": self.pick(["10ms", "1s", "4s"]),
            "jitter": true,
        });
        let mut scenario =
            Scenario::new(seed, Duration::from_secs(storm), typed(ebb), typed(world));
        let mut steps = Vec::new();
        for (name, kind) in APPS {
            scenario
                .manifests
                .extend([self.service(name, name), self.workload(name, kind)].map(typed));
            let every = self.pick(["700ms", "20s", "45s", "70s"]);
            let port = self.pick([None, None, Some(80)]);
            let lasting = self.pick(["0s", "0s", "2s"]);
            let connect = json!({"service": name, "port": port, "lasting": lasting});
            steps.push(
                json!({"at": self.span(100), "every": every, "random": true, "connect": connect}),
            );
        }
        if self.random.bool() {
            scenario.manifests.push(typed(self.service("admin", "web")));
            steps.push(
                json!({"at": self.span(100), "every": "60s", "random": true, "connect": "admin"}),
            );
        }
        if self.random.u8(..4) == 0 {
            let mut function = raced("function", 0, 30);
            // With only a few ports, its Service might get none.
            let has_ports = scenario.ebb.service_ports.is_none_or(|count| count.get() > 5);
            function["metadata"]["annotations"]["ebb/service"] = has_ports.to_string().into();
            scenario.manifests.push(typed(function));
            let connect = json!({"service": "function", "lasting": self.pick(["0s", "40s"])});
            steps.push(json!({"at": "5s", "every": "90s", "random": true, "connect": connect}));
            steps.push(json!({"at": "5s", "every": "60s", "random": true, "gateway": "function"}));
        }
        let mut makers = ORDERLY.to_vec();
        makers.extend(if self.random.bool() { &EDITS[..] } else { &[] });
        let has_faults = self.random.bool();
        steps.extend(self.scatter_with_faults(makers, &scenario, has_faults));
        steps.extend(self.service_race(&mut scenario, has_faults));
        scenario.steps = steps.into_iter().map(typed).collect();
        scenario.steps.sort_by_key(|step| step.at);
        scenario
    }

    /// Makes a few steps of each kind at random times, with restarts and perhaps faults among them.
    pub(super) fn scatter_with_faults(
        &mut self,
        mut makers: Vec<Maker>,
        scenario: &Scenario,
        has_faults: bool,
    ) -> Vec<Value> {
        let has_replicas = scenario.ebb.replicas.is_some();
        makers.extend(if has_faults { &FAULTS[..] } else { &[] });
        makers.extend(if has_faults && has_replicas { &OF_REPLICAS[..] } else { &[] });
        if has_replicas {
            makers.push(|d| {
                d.pick([json!({"restart": "1s"}), json!({"follower": {"restart": "1s"}})])
            });
        }
        let mut steps = Vec::new();
        for maker in makers {
            for _ in 0..self.pick([0, 0, 0, 1, 1, 3]) {
                let mut step = maker(self);
                step["at"] = json!(self.span(scenario.duration.0.as_secs()));
                steps.push(step);
            }
        }
        steps
    }

    /// Adds a workload whose sleep can be foreseen, and aims a connection, and perhaps a fault or an unlabelling, at that instant.
    fn service_race(&mut self, scenario: &mut Scenario, has_faults: bool) -> Vec<Value> {
        let mut service = self.service("raced", "raced");
        service["metadata"]["labels"] = json!({"ebb/sleep": "true"});
        service["metadata"]["annotations"] = json!({"ebb/idle": "100s"});
        let kind = self.pick(["Deployment", "StatefulSet"]);
        scenario.manifests.extend([service, self.workload("raced", kind)].map(typed));
        let at = |millis: u64| Span(Duration::from_millis(millis));
        let sleep = 200_000;
        let within = self.pick([10, 60, 1500, 30_000]);
        let mut steps = vec![json!({"at": "100s", "connect": "raced"})];
        let mut next = self.pick([
            json!({"connect": {"service": "raced", "lasting": "40s"}}),
            json!({"connect": {"service": "raced", "lasting": "40s"}}),
            json!({"patch": {"kind": "Service", "name": "raced", "merge": {"metadata": {"labels": {"ebb/sleep": null}}}}}),
        ]);
        next["at"] = json!(at(sleep + self.random.u64(..within)));
        steps.push(next);
        if has_faults {
            let fault = self.pick(["lateWrite", "lostReply", "lostRequest", "lateReply"]);
            let only = format!("patch {}s", kind.to_lowercase());
            steps.push(
                json!({"at": at(sleep - 500), "api": {"fault": fault, "for": "2s", "only": only}}),
            );
        }
        steps
    }

    fn app(&mut self) -> (&'static str, &'static str) {
        self.pick(APPS)
    }

    fn watched_kind(&mut self) -> Option<&'static str> {
        self.pick([
            None,
            Some("Service"),
            Some("EndpointSlice"),
            Some("Deployment"),
            Some("StatefulSet"),
            Some("Pod"),
            Some("Namespace"),
        ])
    }

    fn label(&mut self, value: Option<&str>) -> Value {
        json!({"patch": {"kind": "Service", "name": self.app().0, "merge": {"metadata": {"labels": {"ebb/sleep": value}}}}})
    }

    fn annotate(&mut self) -> Value {
        let annotations = self.pick([
            json!({"ebb/idle": "soon"}),
            json!({"ebb/idle": "25s"}),
            json!({"ebb/bypass-network-policy": "true"}),
        ]);
        json!({"patch": {"kind": "Service", "name": self.app().0, "merge": {"metadata": {"annotations": annotations}}}})
    }

    fn patch_workload(&mut self, spec: Maker) -> Value {
        let (name, kind) = self.app();
        json!({"patch": {"kind": kind, "name": name, "merge": {"spec": spec(self)}}})
    }

    fn ports(&mut self) -> Value {
        let http = json!({"name": "http", "port": 80, "targetPort": "web"});
        let sql = json!({"name": "sql", "port": 5432, "targetPort": 5432});
        self.pick([
            json!([http]),
            json!([sql]),
            json!([sql, http]),
            json!([{"port": 80, "targetPort": 5432}]),
        ])
    }

    fn containers(&mut self) -> Value {
        let image = self.pick(["app:1", "app:1", "app:2", "app:2", "broken"]);
        let web = self.pick([8080, 9090]);
        json!([
            {"name": "app", "image": image, "ports": [{"name": "web", "containerPort": web}]},
            {"name": "sidecar", "image": "sidecar", "ports": [{"containerPort": 5432}]},
        ])
    }

    fn service(&mut self, name: &str, app: &str) -> Value {
        let mut metadata = metadata(name);
        let label = self.pick(["true", "true", "true", "true", "true", "false", ""]);
        if !label.is_empty() {
            metadata["labels"] = json!({"ebb/sleep": label});
        }
        metadata["annotations"] = json!({
            "ebb/idle": self.pick(["5s", "30s", "60s"]),
            "ebb/start-timeout": "2m",
            "ebb/idle-connections": self.pick(["keep", "close"]),
        });
        json!({"kind": "Service", "metadata": metadata, "spec": {"selector": {"app": app.rsplit('/').next()}, "ports": self.ports()}})
    }

    pub(super) fn workload(&mut self, name: &str, kind: &str) -> Value {
        let labels = json!({"app": name.rsplit('/').next()});
        let mut containers = self.containers();
        containers[0]["image"] = "app:1".into();
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let mut spec = json!({"replicas": self.pick([1, 1, 2, 3]), "selector": {"matchLabels": labels}, "template": template});
        if kind == "StatefulSet" && self.random.u8(..8) == 0 {
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
        }
        json!({"kind": kind, "metadata": metadata(name), "spec": spec})
    }
}

fn metadata(name: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    json!({"namespace": namespace, "name": name})
}
