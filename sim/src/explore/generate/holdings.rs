//! Varies a world that has leases: where they are kept, what they hold, and what they do besides running out.

use ebb_core::api::Kind;
use serde_json::{Value, json};

use super::leases::Makers;
use super::{Dice, typed};
use crate::scenario::{Action, LeaseStore, Scenario, Span};

const OBJECTS: [(&str, &str); 6] = [
    ("ConfigMap", "held"),
    ("ConfigMap", "team/held"),
    ("Secret", "held"),
    ("Namespace", "pr"),
    ("Namespace", "kube-system"),
    ("Namespace", "ebb"),
];

const STEPS: Makers = (
    3,
    &[
        |d| d.relabel(),
        |d| d.relabel(),
        |d| {
            let (object, lease) = (d.pick(OBJECTS), d.lease());
            json!({"apply": manifest(object, Some(lease))})
        },
        |d| d.patch_metadata(json!({"labels": {"ebb/lease": null}})),
        |d| {
            let owner = json!([{"kind": "Operator", "name": "it", "uid": "1", "controller": d.random.u8(..4) > 0}]);
            d.patch_metadata(json!({"ownerReferences": owner}))
        },
        |d| d.patch_metadata(json!({"finalizers": ["example.com/never"]})),
        |d| json!({"stallWatch": {"kind": d.pick(["ConfigMap", "Secret"]), "for": d.span(200)}}),
        |d| json!({"api": {"fault": d.pick(["lateWrite", "lostReply", "forbidden", "conflict"]), "for": d.span(200), "only": d.pick(["delete", "delete", "configmaps"])}}),
    ],
);

impl Dice {
    pub(super) fn let_leases_hold_more(&mut self, scenario: &mut Scenario) {
        let has_bridge = scenario.ebb.yuanrong || scenario.ebb.pats;
        if !has_bridge && self.random.u8(..3) > 0 {
            scenario.ebb.lease_store = LeaseStore::Kubernetes;
            scenario.steps.retain(|step| step.action.fits_any_lease_store());
        }
        if !has_bridge && self.random.bool() {
            for step in &mut scenario.steps {
                if let Action::Hold(holding) = &mut step.action {
                    holding.keep = Span::seconds(self.pick([0, 0, 20, 90]));
                    holding.renew_on_use = self.random.u8(..3) == 0;
                }
            }
        }
        if self.random.bool() {
            scenario.ebb.lease_kinds = [Kind::ConfigMap, Kind::Secret, Kind::Namespace].into();
            scenario.manifests.extend(OBJECTS.map(|object| typed(manifest(object, None))));
            let mut steps = self.scatter(STEPS, scenario.duration.0.as_secs().min(900));
            // A job's events would wait for ever for an id that a finalizer keeps taken.
            steps.retain(|it| {
                !has_bridge || it["patch"]["merge"]["metadata"]["finalizers"].is_null()
            });
            scenario.steps.extend(steps.into_iter().map(typed));
            scenario.steps.sort_by_key(|step| step.at);
        }
    }

    fn relabel(&mut self) -> Value {
        let lease = self.lease();
        self.patch_metadata(json!({"labels": {"ebb/lease": lease}}))
    }

    fn patch_metadata(&mut self, metadata: Value) -> Value {
        let (kind, name) = self.pick(OBJECTS);
        json!({"patch": {"kind": kind, "name": name, "merge": {"metadata": metadata}}})
    }
}

fn manifest((kind, name): (&str, &str), lease: Option<&str>) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let labels = Value::from_iter(lease.map(|lease| ("ebb/lease", lease)));
    json!({"kind": kind, "metadata": {"namespace": namespace, "name": name, "labels": labels}})
}
