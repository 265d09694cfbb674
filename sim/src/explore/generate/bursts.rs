//! Makes a world of a function, a Deployment and a StatefulSet that are scaled on their requests, and get them in bursts.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Dice, Maker, raced, typed};
use crate::scenario::{Scenario, Span};

const FUNCTION: &str = "render";

const EDITS: [Maker; 7] = [
    |d| json!({"patch": {"name": FUNCTION, "merge": {"metadata": {"annotations": d.other_concurrency()}}}}),
    |d| json!({"patch": {"kind": "Service", "name": d.pick(["web", "db"]), "merge": {"metadata": {"annotations": d.other_concurrency()}}}}),
    |d| json!({"patch": {"kind": "Deployment", "name": "web", "merge": {"spec": {"replicas": d.pick([1, 7])}}}}),
    |d| json!({"patch": {"kind": "Service", "name": "web", "merge": {"metadata": {"labels": {"ebb/sleep": d.pick([None, Some("true")])}}}}}),
    |d| json!({"killPod": d.pick([FUNCTION, "web", "db"])}),
    |d| json!({"patch": {"name": FUNCTION, "merge": {"spec": {"podspec": {"nodeSelector": {"pool": d.pick(["a", "b"])}}}}}}),
    |d| {
        let target = json!({"kind": "Deployment", "name": "web"});
        let kind = "HorizontalPodAutoscaler";
        let rival = json!({"kind": kind, "metadata": {"name": "theirs"}, "spec": {"scaleTargetRef": target, "maxReplicas": 3}});
        d.pick([json!({"apply": rival}), json!({"delete": {"kind": kind, "name": "theirs"}})])
    },
];

impl Dice {
    pub(super) fn world_of_bursts(&mut self, seed: u64) -> Scenario {
        let storm = self.random.u64(400..900);
        let replicas = self.pick([None, Some(2), Some(2), Some(3)]);
        let mut scenario = self.empty_world(seed, storm, replicas);
        scenario.manifests = self.scaled_workloads().into_iter().map(typed).collect();
        let mut steps = Vec::new();
        for entrance in [FUNCTION, "web", "db"] {
            if self.random.u8(..3) > 0 {
                let lasting = self.pick(["0s", "3s", "8s"]);
                let mut step = self.request(entrance, lasting, replicas.is_some());
                step["every"] = self.pick(["2s", "5s"]).into();
                step["random"] = true.into();
                steps.push(step);
            }
            for _ in 0..self.random.u8(1..5) {
                let at = self.span(storm);
                steps.extend(self.burst(entrance, at, replicas.is_some()));
            }
        }
        let edits = if self.random.u8(..3) == 0 { EDITS.to_vec() } else { Vec::new() };
        let has_faults = self.random.u8(..3) == 0;
        steps.extend(self.scatter_with_faults(edits, &scenario, has_faults));
        if has_faults && self.random.bool() {
            steps.push(json!({"at": self.span(storm), "quota": self.span(120)}));
        }
        scenario.steps = steps.into_iter().map(typed).collect();
        scenario.steps.sort_by_key(|step| step.at);
        scenario
    }

    fn scaled_workloads(&mut self) -> Vec<Value> {
        let mut function = raced(FUNCTION, self.pick([0, 0, 0, 2]), self.pick([20, 90]));
        json_patch::merge(&mut function["metadata"]["annotations"], &self.concurrency());
        let mut all = vec![function];
        let http = |name, port| json!({"name": name, "port": port, "targetPort": "web"});
        for (name, kind, ports) in [
            ("web", "Deployment", json!([http("http", 80), http("http-admin", 81)])),
            ("db", "StatefulSet", json!([{"name": "sql", "port": 5432}])),
        ] {
            let mut annotations = self.concurrency();
            annotations["ebb/max-replicas"] = self.pick(["3", "5"]).into();
            annotations["ebb/min-replicas"] = self.pick(["1", "1", "2"]).into();
            annotations["ebb/idle"] = self.pick(["20s", "60s"]).into();
            let metadata =
                json!({"name": name, "labels": {"ebb/sleep": "true"}, "annotations": annotations});
            let spec = json!({"selector": {"app": name}, "ports": ports});
            all.push(json!({"kind": "Service", "metadata": metadata, "spec": spec}));
            let mut workload = self.workload(name, kind);
            workload["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({});
            all.push(workload);
        }
        all
    }

    fn concurrency(&mut self) -> Value {
        let mut annotations = self.pick([
            json!({"ebb/concurrency": "2"}),
            json!({"ebb/concurrency": "5"}),
            json!({"ebb/concurrency": "3", "ebb/concurrency-limit": "4"}),
            json!({"ebb/concurrency-limit": "3"}),
        ]);
        if self.random.bool() {
            annotations["ebb/scale-down-delay"] = self.pick(["5s", "1m"]).into();
        }
        annotations
    }

    fn other_concurrency(&mut self) -> Value {
        let other = self.concurrency();
        self.pick([
            other,
            json!({"ebb/concurrency": null, "ebb/concurrency-limit": null}),
            json!({"ebb/max-replicas": "2"}),
        ])
    }

    /// Some of its requests outlast the rest, and keep pods busy while others are drained.
    fn burst(&mut self, entrance: &str, at: Span, has_followers: bool) -> [Value; 2] {
        let many = (self.random.u64(3..25), self.pick(["1s", "5s", "12s"]));
        let few = (self.random.u64(1..4), self.pick(["5s", "45s", "70s"]));
        [many, few].map(|(count, lasting)| {
            let gap = Duration::from_millis(self.pick([1, 1, 20, 400]));
            let mut step = self.request(entrance, lasting, has_followers);
            step["at"] = json!(at);
            step["every"] = json!(Span(gap));
            step["until"] = json!(Span(at.0 + gap * u32::try_from(count).unwrap_or(1)));
            step
        })
    }

    /// kube-proxy spreads the connections to a Service over ebb's replicas by itself.
    fn request(&mut self, entrance: &str, lasting: &str, has_followers: bool) -> Value {
        if entrance != FUNCTION {
            let port = if entrance == "web" { self.pick([80, 81]) } else { 5432 };
            return json!({"connect": {"service": entrance, "port": port, "lasting": lasting}});
        }
        let request = json!({"gateway": {"function": entrance, "lasting": lasting}});
        if has_followers && self.random.bool() { json!({"follower": request}) } else { request }
    }
}
