//! Makes a world from a seed. The seed also switches kinds of step off and sets their rates, since a
//! world with every fault in it never gets far enough to reach the rare paths.

mod auto;
mod bursts;
mod environments;
mod holdings;
mod leases;
mod namespaces;
mod probes;
mod replicas;
mod restarts;
mod services;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::scenario::{ApiFault, Scenario, Span};

type Maker = fn(&mut Dice) -> Value;

/// Each makes one action. A new kind of step needs only a line here to be explored.
const MAKERS: [Maker; 25] = [
    |d| json!({"patch": {"name": d.function(), "merge": {"spec": {"podspec": {"containers": [d.container_of("broken")]}}}}}),
    |d| json!({"gateway": {"function": d.function(), "lasting": d.pick(["0s", "3s", "400s"]), "hangUpAfter": d.pick([None, None, Some("1s")]), "token": d.pick([None, Some("a")])}}),
    |d| json!({"patch": {"name": d.function(), "merge": {"metadata": {"annotations": {"ebb/expose": d.pick(["true", "true", "no"]), "ebb/token-sha256": d.pick([None, Some("a")])}}}}}),
    |d| json!({"request": {"function": d.function(), "lasting": d.pick(["0s", "0s", "3s", "90s"])}}),
    |d| json!({"call": {"function": d.function(), "hangUpAfter": d.pick([None, None, Some("1ms"), Some("1s")])}}),
    |d| json!({"tap": d.function()}),
    |d| json!({"load": {"function": d.function(), "pods": d.pick([0, 0, 3, 6])}}),
    |d| json!({"patch": {"name": d.function(), "merge": d.edit()}}),
    |d| json!({"patch": {"name": d.function(), "merge": d.mistake()}}),
    |d| {
        let function = d.function();
        json!({"apply": d.manifest(&function)})
    },
    |d| json!({"delete": {"name": d.function(), "lingers": d.pick(["0s", "0s", "20s"])}}),
    |d| json!({"recreate": d.function()}),
    |d| {
        d.pick([
            json!({"apply": secret()}),
            json!({"apply": secret()}),
            json!({"delete": {"kind": "Secret", "name": "db"}}),
        ])
    },
    |d| json!({"scale": {"function": d.function(), "replicas": d.pick([0, 0, 1, 4])}}),
    Dice::meddling,
    |d| json!({"killPod": d.function()}),
    |d| json!({"image": {"name": "app:2", "fails": d.pick([None, Some("imagePull"), Some("crashLoop")])}}),
    |d| json!({d.pick(["quota", "stallController"]): d.span(60)}),
    Dice::api_fault,
    Dice::api_fault,
    |d| json!({"stallWatch": {"kind": d.kind(), "for": d.span(200)}}),
    |d| json!({"breakWatch": {"kind": d.kind(), "expired": d.random.bool()}}),
    |d| json!({d.pick(["outage", "pause"]): d.span(200)}),
    |d| json!({"crash": {"down": d.span(20), "afterWrites": d.pick([0, 1, 1, 2, 3]), "afterInputs": d.pick([0, 0, 1, 5, 20])}}),
    |d| {
        d.pick([
            json!({"restart": "1s"}),
            json!({"clockJump": -86_400}),
            json!({"clockJump": 3600}),
        ])
    },
];

pub(super) fn generate(seed: u64) -> Scenario {
    let mut dice = Dice { random: fastrand::Rng::with_seed(seed), functions: Vec::new() };
    let mut scenario = match seed % 8 {
        3 => dice.world_of_services(seed),
        5 if seed % 16 == 13 => dice.world_of_bursts(seed),
        7 => dice.environment(seed),
        _ => world_of_functions(&mut dice, seed),
    };
    if seed % 9 < 2 {
        dice.learn_or_observe(&mut scenario);
    }
    if seed % 7 == 2 {
        dice.slow_down_the_kubelet(&mut scenario);
    }
    if seed % 5 == 1 {
        dice.follow_namespaces(&mut scenario);
    }
    if scenario.ebb.leases {
        dice.let_leases_hold_more(&mut scenario);
    }
    if seed % 12 == 4 {
        dice.restart_with_slow_lists(&mut scenario);
    }
    scenario
}

fn world_of_functions(d: &mut Dice, seed: u64) -> Scenario {
    d.functions = ["a", "b", "team/c", "d"][..d.random.usize(1..=4)].to_vec();
    let storm = d.random.u64(120..900);
    let mut scenario =
        Scenario::new(seed, Duration::from_secs(storm), typed(d.ebb()), typed(d.world()));
    scenario.ebb.shows_phases = seed % 4 == 2;
    scenario.manifests.push(typed(secret()));
    let mut steps = Vec::new();
    for function in d.functions.clone() {
        scenario.manifests.push(typed(d.manifest(function)));
        if d.random.u8(..4) > 0 {
            let action = d.pick(["request", "gateway", "gateway", "call"]);
            let every = d.pick(["5s", "20s", "70s", "150s"]);
            steps.push(
                json!({"at": d.span(storm / 2), "every": every, "random": true, action: function}),
            );
        }
    }
    for maker in MAKERS {
        for _ in 0..d.pick([0, 0, 0, 0, 1, 2, 6]) {
            let mut step = maker(d);
            step["at"] = json!(d.span(storm));
            steps.push(step);
        }
    }
    if d.random.u8(..3) == 0 {
        steps.extend(d.race(&mut scenario));
    }
    if d.random.u8(..8) == 0 {
        steps.extend(d.flood(&mut scenario, storm));
    }
    if d.random.u8(..4) == 0 {
        steps.extend(d.leases(&mut scenario, storm));
        steps.extend(d.yuanrong(&mut scenario));
        steps.extend(d.restore(&scenario, storm));
    }
    if d.random.u8(..4) == 0 {
        d.replicate(&mut scenario, &mut steps);
    }
    if d.random.u8(..4) == 0 {
        scenario.manifests.push(typed(d.stray()));
    }
    scenario.steps = steps.into_iter().map(typed).collect();
    scenario.steps.sort_by_key(|step| step.at);
    scenario
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the generator writes valid scenarios")
}

fn secret() -> Value {
    json!({"kind": "Secret", "metadata": {"name": "db"}})
}

fn strategy(fields: Value) -> Value {
    json!({"spec": {"InvokeStrategy": {"ExecutionStrategy": fields}}})
}

/// A Function that no other step touches.
fn raced(name: &str, min_scale: u32, idle_seconds: u64) -> Value {
    let mut manifest =
        strategy(json!({"ExecutorType": "container", "MinScale": min_scale, "MaxScale": 4}));
    manifest["kind"] = json!("Function");
    manifest["metadata"] = json!({"name": name, "annotations": {"ebb/expose": "true"}});
    manifest["spec"]["idletimeout"] = json!(idle_seconds);
    manifest["spec"]["podspec"] =
        json!({"containers": [{"image": "app:1", "ports": [{"containerPort": 80}]}]});
    manifest
}

struct Dice {
    random: fastrand::Rng,
    functions: Vec<&'static str>,
}

impl Dice {
    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).expect("there is a choice")
    }

    fn function(&mut self) -> String {
        self.functions[self.random.usize(..self.functions.len())].to_owned()
    }

    fn span(&mut self, seconds_max: u64) -> Span {
        Span(Duration::from_millis(self.random.u64(..seconds_max * 1000)))
    }

    fn kind(&mut self) -> Option<&'static str> {
        self.pick([
            None,
            Some("Function"),
            Some("Deployment"),
            Some("Pod"),
            Some("Service"),
            Some("Secret"),
        ])
    }

    fn ebb(&mut self) -> Value {
        let (rate, burst) = self.pick([(200, 500), (200, 500), (200, 500), (2, 1)]);
        json!({
            "namespaces": self.pick([json!([]), json!(["default", "team"]), json!(["default"])]),
            "functionNamespace": self.pick([None, None, None, None, Some("workloads")]),
            "routerAddressTtl": self.pick([None, None, Some("0s"), Some("10s")]),
            "startAsleep": self.random.bool(),
            "gatewayViaService": self.random.u8(..5) == 0,
            "gatewayOnly": self.random.u8(..3) == 0,
            "disableOwnerReferences": self.random.bool(),
            "apiRate": rate,
            "apiBurst": burst,
        })
    }

    fn world(&mut self) -> Value {
        json!({
            "podStart": self.pick(["50ms", "2s", "2s", "20s"]),
            "images": {"app:1": {"listensAfter": self.pick(["0s", "0s", "300ms", "8s"])}, "slow": {"start": self.pick(["100s", "150s"])}, "broken": {"fails": self.pick(["imagePull", "crashLoop", "unschedulable", "missingVolume", "probeFailing", "busyRegistry"])}},
            "routers": self.random.u8(1..=3),
            "endpointSlices": self.random.bool(),
            "jitter": true,
            "pageSize": self.pick([None, Some(1), Some(2)]),
        })
    }

    /// ebb manages Services and sees every request, and pods always start.
    fn empty_world(&mut self, seed: u64, storm: u64, replicas: Option<u8>) -> Scenario {
        let ebb = json!({"services": true, "gatewayOnly": true, "replicas": replicas});
        let world = json!({
            "podStart": self.pick(["50ms", "2s", "6s"]),
            "images": {"app:1": {"listensAfter": self.pick(["0s", "0s", "300ms"])}},
            "jitter": true,
        });
        Scenario::new(seed, Duration::from_secs(storm), typed(ebb), typed(world))
    }

    fn manifest(&mut self, function: &str) -> Value {
        let (namespace, name) = function.split_once('/').unwrap_or(("default", function));
        let min = self.pick([0, 0, 0, 1, 2]);
        let mut manifest = strategy(
            json!({"ExecutorType": "container", "MinScale": min, "MaxScale": self.pick([min.max(1), 2, 6, 6])}),
        );
        manifest["kind"] = json!("Function");
        manifest["metadata"] =
            json!({"namespace": namespace, "name": name, "annotations": {"ebb/expose": "true"}});
        if self.random.u8(..4) == 0 {
            manifest["metadata"]["finalizers"] = json!(["fission.io/function-cleanup"]);
        }
        let spec = &mut manifest["spec"];
        spec["idletimeout"] = json!(self.pick([0, 5, 30, 60, 200]));
        spec["podspec"] = json!({"containers": [self.container()]});
        if self.random.bool() {
            spec["functionTimeout"] = json!(self.pick([1, 60]));
        }
        if self.random.u8(..4) == 0 {
            spec["secrets"] = json!([{"name": "db"}]);
        }
        manifest
    }

    /// A Service that an executor has left behind, of a Function that is gone or has been replaced.
    fn stray(&mut self) -> Value {
        let namespace = self.pick(["default", "default", "team"]);
        let name = self.pick(["a", "gone"]);
        let uid = "00000000-0000-0000-0000-000000000000";
        let labels = json!({"executorType": "container", "functionName": name, "functionNamespace": namespace, "functionUid": uid});
        json!({
            "kind": "Service",
            "metadata": {"name": format!("container-{name}-{namespace}-{}", &uid[19..]), "labels": labels},
            "spec": {"ports": [{"port": 80}]},
        })
    }

    fn container(&mut self) -> Value {
        let image =
            self.pick(["app:1", "app:1", "app:1", "app:1", "app:2", "app:2", "slow", "broken"]);
        self.container_of(image)
    }

    fn container_of(&mut self, image: &str) -> Value {
        let mut container = json!({"name": "app", "image": image, "ports": [{"containerPort": self.pick([80, 80, 80, 9090])}]});
        match self.random.u8(..6) {
            0 => container["env"] = json!([{"name": "MODE", "value": self.pick(["a", "b", ""])}]),
            1 => container["args"] = json!(["--mode", self.pick(["a", "b"])]),
            2 => container["readinessProbe"] = json!({"httpGet": {"path": "/", "port": 80}}),
            _ => {}
        }
        container
    }

    /// More requests or calls for one function than ebb has room for, and then one for any function.
    fn flood(&mut self, scenario: &mut Scenario, storm: u64) -> Vec<Value> {
        scenario.ebb.requests_max = std::num::NonZeroU32::new(200);
        let at = self.span(storm);
        let function = self.function();
        let mut step = self.pick([
            json!({"gateway": {"function": function, "lasting": "100s"}}),
            json!({"call": function}),
        ]);
        step["at"] = json!(at);
        step["every"] = json!("1ms");
        step["until"] = json!(Span(at.0 + Duration::from_millis(250)));
        let soon_after = Span(at.0 + Duration::from_millis(300));
        vec![step, json!({"at": soon_after, "gateway": {"function": self.function()}})]
    }

    fn edit(&mut self) -> Value {
        let some = self.pick([None, Some("1"), Some("2")]);
        match self.random.u8(..10) {
            0 => strategy(
                json!({"MinScale": self.pick([0, 0, 1, 2]), "MaxScale": self.pick([1, 2, 2, 6, 6])}),
            ),
            1 => {
                strategy(json!({"ExecutorType": self.pick(["poolmgr", "container", "container"])}))
            }
            2 => {
                json!({"spec": {"idletimeout": self.pick([0, 10, 300]), "functionTimeout": self.pick([5, 30])}})
            }
            3 => json!({"metadata": {"labels": {"team": some}, "annotations": {"note": some}}}),
            4 => {
                json!({"spec": {"podspec": {"nodeSelector": some.map(|pool| json!({"pool": pool}))}}})
            }
            5 => json!({"spec": {"resources": {"limits": {"cpu": some}}}}),
            6 => json!({"spec": {"secrets": some.map(|_| json!([{"name": "db"}]))}}),
            7 => {
                let key = json!({"secretKeyRef": {"name": "db", "key": "k", "optional": self.random.bool()}});
                let variable = self.pick([
                    json!({"name": "MODE", "value": "c"}),
                    json!({"name": "KEY", "valueFrom": key}),
                ]);
                json!({"spec": {"env": some.map(|_| [variable])}})
            }
            _ => json!({"spec": {"podspec": {"containers": [self.container()]}}}),
        }
    }

    /// An edit that makes a Function invalid or undecodable, or that mends all of those.
    fn mistake(&mut self) -> Value {
        let mut mended = strategy(json!({"MinScale": 0}));
        mended["spec"]["idletimeout"] = json!(20);
        mended["spec"]["podspec"] = json!({"hostNetwork": null, "restartPolicy": null});
        self.pick([
            json!({"spec": {"podspec": {"hostNetwork": true}}}),
            json!({"spec": {"podspec": {"restartPolicy": "Never"}}}),
            json!({"spec": {"idletimeout": "soon"}}),
            strategy(json!({"MinScale": 9})),
            strategy(json!({"MinScale": -1})),
            mended.clone(),
            mended,
        ])
    }

    fn meddling(&mut self) -> Value {
        let kind = self.pick(["Service", "Deployment", "HorizontalPodAutoscaler"]);
        let name = self.function();
        let spec = match kind {
            "Service" => self.pick([json!({"selector": {"extra": "label"}}), json!({"ports": [{"port": 80, "targetPort": 1}]})]),
            "Deployment" => self.pick([
                json!({"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}),
                json!({"template": {"spec": {"containers": [{"name": "app", "image": "other", "ports": [{"containerPort": 80}]}]}}}),
            ]),
            _ => json!({"maxReplicas": 9}),
        };
        self.pick([
            json!({"delete": {"kind": kind, "name": name}}),
            json!({"patch": {"kind": kind, "name": name, "merge": {"spec": spec}}}),
            json!({"patch": {"kind": kind, "name": name, "merge": {"spec": spec}}, "every": "3s", "until": "15m"}),
            json!({"patch": {"kind": kind, "name": name, "merge": {"metadata": {"labels": {"executorType": null}}}}}),
        ])
    }

    fn api_fault(&mut self) -> Value {
        let fault = ApiFault::VARIANTS[self.random.usize(..ApiFault::VARIANTS.len())];
        let only = self.pick(["", "", "", "", "deployments/scale", "functions", "list", "create"]);
        json!({"api": {"fault": fault, "for": self.span(300), "percent": self.pick([None, Some(50), Some(10)]), "only": only}})
    }

    /// Adds a function whose sleep can be foreseen, and aims calls and faults at that instant.
    /// Chance alone would seldom hit a window of milliseconds.
    fn race(&mut self, scenario: &mut Scenario) -> Vec<Value> {
        scenario.manifests.push(typed(raced("raced", self.pick([0, 0, 0, 1]), 70)));
        let at = |millis: u64| Span(Duration::from_millis(millis));
        let last_use = 45_000;
        let sleep = 115_000;
        scenario.duration = scenario.duration.max(at(sleep + 60_000));
        let mut steps = vec![
            json!({"at": "1s", "call": "raced"}),
            json!({"at": at(last_use), "call": "raced"}),
        ];
        let fault =
            self.pick(["lateWrite", "lostReply", "lostRequest", "lateReply", "serverError"]);
        let kind = self.pick(["Pod", "Deployment"]);
        for step in [
            json!({"at": "2s", "load": {"function": "raced", "pods": 3}}),
            json!({"at": at(sleep - 500), "api": {"fault": fault, "for": "1s", "only": "deployments/scale"}}),
            json!({"at": at(sleep - 500), "stallWatch": {"kind": kind, "for": self.span(30)}}),
            json!({"at": at(sleep + 1), "crash": {"down": "100ms"}}),
        ] {
            steps.extend((self.random.u8(..5) < 2).then_some(step));
        }
        let within = self.pick([10, 60, 60, 30_000]);
        let action = self.pick(["call", "gateway", "gateway", "tap"]);
        steps.push(json!({"at": at(sleep + self.random.u64(..within)), action: "raced"}));
        steps
    }
}
