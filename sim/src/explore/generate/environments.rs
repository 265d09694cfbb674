//! Makes a world of one application: web, API, database, worker and CronJob, with a monitor and a
//! connection pool that never rest. Most of it is in one group, and some of it has hours or an order.

use serde_json::{Value, json};

use super::{Dice, Maker, raced, typed};
use crate::scenario::Scenario;

const RULES: &str = "path=/health*; agent=UptimeRobot/* method=HEAD status=204; from=10.9.0.0/16";
/// Every world begins at midnight, UTC.
const HOURS: [&str; 3] =
    ["00:04-00:07 UTC", "01:03-01:05 Europe/Berlin; 01:09-01:10 Europe/Berlin", "23:50-00:05 UTC"];

/// Steps that excuse nothing.
const ORDERLY: [Maker; 5] = [
    |d| json!({"connect": {"service": d.entrance(), "lasting": d.pick(["0s", "40s", "150s"]), "silent": d.random.bool()}}),
    |d| json!({"connect": {"service": "web", "client": d.near_miss()}}),
    |d| json!({"sleep": d.entrance()}),
    |d| json!({"clockJump": d.pick([-86_400, -200, -30, 45, 240, 3600])}),
    |d| json!({"runJob": {"cronJob": "report", "for": d.span(150)}}),
];

const EDITS: [Maker; 5] = [
    |d| {
        let annotations = d.annotation();
        json!({"patch": {"kind": "Service", "name": d.entrance(), "merge": {"metadata": {"annotations": annotations}}}})
    },
    |d| json!({"patch": {"kind": "Namespace", "name": "default", "merge": {"metadata": {"annotations": d.annotation()}}}}),
    |d| json!({"patch": {"kind": "Deployment", "name": d.pick(["worker", "api"]), "merge": {"spec": {"replicas": d.pick([0, 2])}}}}),
    |d| json!({"delete": {"kind": d.pick(["Service", "StatefulSet"]), "name": "db"}}),
    |d| json!({"killPod": d.pick(["web", "db", "worker"])}),
];

impl Dice {
    pub(super) fn environment(&mut self, seed: u64) -> Scenario {
        let storm = self.random.u64(500..1200);
        let replicas = self.pick([None, None, Some(2), Some(3)]);
        let mut scenario = self.empty_world(seed, storm, replicas);
        scenario.manifests = self.application().into_iter().map(typed).collect();
        let mut steps = self.traffic();
        let mut makers = ORDERLY.to_vec();
        makers.extend(if self.random.u8(..3) == 0 { &EDITS[..] } else { &[] });
        let has_faults = self.random.u8(..3) == 0;
        steps.extend(self.scatter_with_faults(makers, &scenario, has_faults));
        scenario.steps = steps.into_iter().map(typed).collect();
        scenario.steps.sort_by_key(|step| step.at);
        scenario
    }

    fn application(&mut self) -> Vec<Value> {
        let defaults = json!({
            "ebb/group": "shop",
            "ebb/ignore": RULES,
            "ebb/waiting-page": self.pick(["true", "true", "false"]),
            "ebb/idle": self.pick(["10s", "30s"]),
        });
        let mut function = raced("thumbs", 0, self.pick([10, 45]));
        function["metadata"]["annotations"] = self.own_annotations(Some("db"));
        function["metadata"]["annotations"]["ebb/expose"] = "true".into();
        if self.random.u8(..3) == 0 {
            function["metadata"]["annotations"] = json!({"ebb/expose": "true", "ebb/group": ""});
        }
        let labelled = |name, annotations| json!({"name": name, "labels": {"ebb/sleep": "true"}, "annotations": annotations});
        let mut worker = self.workload("worker", "Deployment");
        worker["metadata"] = labelled("worker", self.own_annotations(Some("db")));
        let mut all = vec![
            json!({"kind": "Namespace", "metadata": {"name": "default", "annotations": defaults}}),
            json!({"kind": "CronJob", "metadata": labelled("report", json!({})), "spec": {"schedule": "* * * * *"}}),
            function,
            worker,
        ];
        for (name, need) in [("web", Some("api")), ("api", Some("db")), ("db", None)] {
            let (kind, port) = match name {
                "db" => ("StatefulSet", json!({"name": "sql", "port": 5432})),
                _ => ("Deployment", json!({"name": "http", "port": 80, "targetPort": "web"})),
            };
            let spec = json!({"selector": {"app": name}, "ports": [port]});
            let metadata = labelled(name, self.own_annotations(need));
            all.push(json!({"kind": "Service", "metadata": metadata, "spec": spec}));
            let mut workload = self.workload(name, kind);
            workload["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({});
            all.push(workload);
        }
        all
    }

    fn own_annotations(&mut self, need: Option<&str>) -> Value {
        let mut annotations = json!({});
        if let Some(need) = need.filter(|_| self.random.bool()) {
            annotations["ebb/needs"] = need.into();
            annotations["ebb/needs-before"] = self.pick(["start", "start", "request"]).into();
        }
        match self.random.u8(..10) {
            0 => annotations["ebb/awake"] = self.pick(HOURS).into(),
            1 | 2 => annotations["ebb/idle"] = self.pick(["8s", "70s"]).into(),
            3 => annotations["ebb/idle-connections"] = "close".into(),
            _ => {}
        }
        annotations
    }

    fn annotation(&mut self) -> Value {
        let hours = self.pick(HOURS);
        self.pick([
            json!({"ebb/awake": hours}),
            json!({"ebb/awake-until": "2026-01-01T00:12:00Z"}),
            json!({"ebb/idle": "soon"}),
            json!({"ebb/ignore": "path=/other"}),
            json!({"ebb/group": null}),
            json!({"ebb/group": "other"}),
            json!({"ebb/needs": "web"}),
        ])
    }

    fn traffic(&mut self) -> Vec<Value> {
        let monitor = self.pick([
            json!({"path": "/healthz"}),
            json!({"agent": "uptimerobot/2.0", "method": "HEAD"}),
            json!({"agent": "kube-probe/1.30"}),
        ]);
        let browser = json!({"browser": true});
        let pool = json!({"service": "db", "lasting": self.pick(["5s", "200s"]), "client": {"podOf": "worker"}});
        let regular = [
            ("4s", json!({"connect": {"service": "web", "client": monitor}})),
            (
                "11s",
                json!({"connect": {"service": "db", "lasting": self.pick(["0s", "30s"]), "client": {"address": "10.9.3.4"}}}),
            ),
            ("13s", json!({"gateway": {"function": "thumbs", "client": {"path": "/health"}}})),
            ("9s", json!({"connect": pool})),
            (
                "7s",
                json!({"connect": {"service": "api", "client": {"podOf": self.pick(["web", "thumbs"])}}}),
            ),
            (
                self.pick(["150s", "400s"]),
                json!({"connect": {"service": "web", "client": browser}}),
            ),
            ("500s", json!({"connect": self.entrance()})),
            (
                "600s",
                json!({"gateway": {"function": "thumbs", "client": self.pick([browser, json!({})])}}),
            ),
        ];
        let repeat = |(every, mut step): (&str, Value)| {
            step["every"] = every.into();
            step["random"] = true.into();
            step
        };
        regular.into_iter().map(repeat).collect()
    }

    /// A client that is one detail away from matching a rule.
    fn near_miss(&mut self) -> Value {
        self.pick([
            json!({"agent": "UptimeRobot/2.0"}),
            json!({"method": "HEAD"}),
            json!({"path": "/heal"}),
            json!({"address": "10.8.255.255"}),
        ])
    }

    fn entrance(&mut self) -> &'static str {
        self.pick(["web", "api", "db"])
    }
}
