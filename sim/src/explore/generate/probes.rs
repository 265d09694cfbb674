//! Turns any world into one whose pods have readiness probes, which the kubelet runs only now and then.

use serde_json::{Value, json};

use super::{Dice, typed};
use crate::scenario::{Scenario, Span};

impl Dice {
    pub(super) fn slow_down_the_kubelet(&mut self, scenario: &mut Scenario) {
        let image = scenario.world.images.entry("app:1".into()).or_default();
        image.probed_every = Some(Span::seconds(self.pick([4, 10])));
        image.warms_up_for = typed(json!(self.pick(["200ms", "2s"])));
        for manifest in &mut scenario.manifests {
            let mut object = json!(manifest);
            if self.random.u8(..8) == 0
                && matches!(object["kind"].as_str(), Some("Function" | "Service"))
            {
                object["metadata"]["annotations"]["ebb/early-probes"] = "false".into();
            }
            for path in ["/spec/podspec", "/spec/template/spec"] {
                object.pointer_mut(path).into_iter().for_each(|pod| self.add_probe(pod));
            }
            *manifest = typed(object);
        }
    }

    fn add_probe(&mut self, pod: &mut Value) {
        let container = &mut pod["containers"][0];
        let port = container["ports"][0]["containerPort"].clone();
        container["readinessProbe"] = self.pick([
            json!({"httpGet": {"port": port, "path": "/?key=--mode", "httpHeaders": [{"name": "token", "value": "--mode"}]}}),
            json!({"tcpSocket": {"port": port}, "successThreshold": 2}),
            json!({"grpc": {"port": port}}),
            json!({"exec": {"command": ["true"]}}),
        ]);
        if self.random.u8(..8) == 0 {
            pod["readinessGates"] = json!([{"conditionType": "example.com/registered"}]);
        }
    }
}
