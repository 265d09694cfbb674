//! Finds the namespaces of a scenario in which rules, hours, groups, `auto` or `observe` have a say.

use std::collections::BTreeSet;

use ebb_core::FollowConfig;
use ebb_core::api::{Kind, Name};
use serde_json::{Value, json};

use super::{Action, Client, Scenario};

const KEYS: [&str; 7] = [
    "ebb/ignore",
    "ebb/waiting-page",
    "ebb/awake",
    "ebb/awake-until",
    "ebb/group",
    "ebb/needs",
    "ebb/mode",
];

impl Scenario {
    /// The checker calls each of them an *environment*, and times its workloads by promises of their own.
    pub(crate) fn environments(&self) -> BTreeSet<Name> {
        let manifests = self.manifests.iter().filter(|it| has_a_say(it.kind, &json!(it)));
        let steps = self.steps.iter().filter_map(|step| environment_of(&step.action));
        let keeps = self
            .steps
            .iter()
            .any(|it| matches!(&it.action, Action::Hold(it) if !it.keep.0.is_zero()));
        let put_to_sleep = self
            .manifests
            .iter()
            .filter(|it| keeps && self.ebb.services && it.kind == Kind::Service);
        manifests.chain(put_to_sleep).map(|it| it.name().namespace).chain(steps).collect()
    }
}

fn environment_of(action: &Action) -> Option<Name> {
    let is_in_one = match action {
        Action::Follower(action) => return environment_of(action),
        Action::Apply(it) => return has_a_say(it.kind, &json!(it)).then(|| it.name().namespace),
        Action::Patch { kind: Kind::Namespace, name, merge } => {
            let mut keys = merge["metadata"]["annotations"].as_object()?.keys();
            return keys.any(|key| key != FollowConfig::MANAGED_BY).then(|| name.0.name.clone());
        }
        Action::Patch { kind, merge, .. } => has_a_say(*kind, merge),
        Action::Gateway(request) => request.client != Client::default(),
        Action::Connect(connection) => connection.client != Client::default(),
        other => matches!(other, Action::Sleep(_)),
    };
    action.function().filter(|_| is_in_one).map(|it| it.0.namespace.clone())
}

fn has_a_say(kind: Kind, object: &Value) -> bool {
    let has = |key: &str| object["metadata"]["annotations"].get(key).is_some();
    let is_auto = object["metadata"]["annotations"]["ebb/idle"] == "auto";
    KEYS.into_iter().any(has) || is_auto || (kind != Kind::Service && has("ebb/idle"))
}
