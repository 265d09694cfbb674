//! Turns any world into one in which some workloads have `ebb/idle: auto` or `ebb/mode: observe`, and a
//! caller with a regular period.

use ebb_core::api::Kind;
use serde_json::{Value, json};

use super::{Dice, typed};
use crate::scenario::{Action, Ref, Scenario};

impl Dice {
    pub(super) fn learn_or_observe(&mut self, scenario: &mut Scenario) {
        let storm = scenario.duration.0.as_secs();
        let mut steps = Vec::new();
        for manifest in &mut scenario.manifests {
            let mut object = json!(manifest);
            let is_managed = object["metadata"]["labels"]["ebb/sleep"] == "true";
            let action = match manifest.kind {
                Kind::Function => "gateway",
                Kind::Service if is_managed => "connect",
                _ => continue,
            };
            if self.random.u8(..4) == 0 {
                continue;
            }
            let annotations = self.learning_or_observing();
            json_patch::merge(&mut object, &json!({"metadata": {"annotations": annotations}}));
            *manifest = typed(object);
            let name = Ref(manifest.name());
            if self.random.bool() {
                let is_its_traffic = |action: &Action| action.function() == Some(&name);
                scenario.steps.retain(|step| !(step.random && is_its_traffic(&step.action)));
            }
            steps.push(json!({"at": self.span(30), "every": self.pick(["40s", "75s", "130s"]), action: name}));
            if self.random.u8(..4) == 0 {
                let merge = json!({"metadata": {"annotations": self.change_of_mind()}});
                steps.push(json!({"at": self.span(storm), "patch": {"kind": manifest.kind, "name": name, "merge": merge}}));
            }
        }
        scenario.steps.extend(steps.into_iter().map(typed));
        scenario.steps.sort_by_key(|step| step.at);
    }

    fn learning_or_observing(&mut self) -> Value {
        let mut annotations = json!({"ebb/idle-min": self.pick(["2s", "10s"]), "ebb/idle-max": self.pick(["60s", "200s"])});
        let (is_auto, is_observed) =
            self.pick([(true, false), (true, false), (true, false), (true, true), (false, true)]);
        if is_auto {
            annotations["ebb/idle"] = "auto".into();
        }
        if is_observed {
            annotations["ebb/mode"] = "observe".into();
        }
        annotations
    }

    fn change_of_mind(&mut self) -> Value {
        self.pick([
            json!({"ebb/mode": "observe"}),
            json!({"ebb/mode": "scale"}),
            json!({"ebb/idle": "20s"}),
            json!({"ebb/idle-min": "45s"}),
        ])
    }
}
