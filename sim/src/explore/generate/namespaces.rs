//! Turns any world into one whose namespaces join and leave, by their labels or as Fission's tenants.

use std::time::Duration;

use ebb_core::FollowConfig;
use ebb_core::api::Kind;
use serde_json::{Value, json};

use super::{Dice, typed};
use crate::scenario::{Action, Manifest, Scenario, Span, Step};

impl Dice {
    pub(super) fn follow_namespaces(&mut self, scenario: &mut Scenario) {
        let by_tenants = self.random.u8(..3) == 0;
        let followed =
            self.pick([&["default"][..], &["team"], &["default", "team"], &["default", "team"]]);
        let named = ["default", "team"].into_iter().filter(|it| !followed.contains(it));
        scenario.ebb.namespaces = named.map(Into::into).collect();
        scenario.ebb.fission_tenants = by_tenants;
        scenario.ebb.namespace_selector = (!by_tenants).then(|| typed(json!("env=preview")));

        for &name in followed {
            let exists = |it: &Manifest| it.kind == Kind::Namespace && *it.name().name == *name;
            if !scenario.manifests.iter().any(exists) {
                scenario
                    .manifests
                    .push(typed(json!({"kind": "Namespace", "metadata": {"name": name}})));
            }
            let steps = self.comings_and_goings(scenario, name, by_tenants);
            scenario.steps.extend(steps.into_iter().map(typed));
        }
        // A start at which the members cannot be listed must not take them for gone.
        let is_a_start = |it: &&Step| matches!(it.action, Action::Crash(_) | Action::Restart(_));
        if let Some(at) =
            scenario.steps.iter().find(is_a_start).map(|it| it.at).filter(|_| self.random.bool())
        {
            let only = if by_tenants { "list fissiontenants" } else { "list namespaces" };
            let fault = json!({"fault": self.pick(["serverError", "forbidden"]), "for": self.span(90), "only": only});
            scenario.steps.push(typed(json!({"at": at, "api": fault})));
        }
        scenario.steps.sort_by_key(|step| step.at);
    }

    fn comings_and_goings(
        &mut self,
        scenario: &Scenario,
        name: &str,
        by_tenants: bool,
    ) -> Vec<Value> {
        let storm = scenario.duration.0;
        let faults =
            Vec::from_iter(scenario.steps.iter().filter(|it| it.action.fault_span().is_some()));
        let mut steps = Vec::new();
        let mut at = self.pick([Duration::ZERO, Duration::ZERO, storm / 10]);
        for joins in [true, false].into_iter().cycle().take(self.random.usize(1..=6)) {
            let mut step = self.join_or_leave(name, joins, by_tenants);
            step["at"] = json!(Span(at));
            steps.push(step);
            if !faults.is_empty() && joins && self.random.u8(..3) == 0 {
                let only = self.pick([
                    "",
                    "list",
                    "create",
                    "patch",
                    "horizontalpodautoscalers",
                    "namespaces",
                ]);
                let refusal = json!({"fault": "forbidden", "for": self.span(90), "namespace": name, "only": only});
                steps.push(json!({"at": Span(at), "api": refusal}));
            }
            // Chance alone would seldom hit a fault, or the middle of a join or a giving back.
            let next_fault = faults.iter().map(|it| it.at.0).find(|&fault| fault > at);
            let gaps = [
                Duration::from_millis(self.random.u64(1..50)),
                self.span(20).0,
                self.span(200).0,
                self.span(400).0,
            ];
            at = match next_fault {
                Some(fault) if self.random.bool() => (fault + self.span(8).0)
                    .saturating_sub(Duration::from_secs(4))
                    .max(at + gaps[0]),
                _ => at + self.pick(gaps) + gaps[0],
            };
            if at >= storm {
                break;
            }
        }
        if faults.is_empty() && self.random.u8(..4) == 0 {
            let merge = json!({"metadata": {"annotations": {FollowConfig::MANAGED_BY: null}}});
            let patch = json!({"kind": "Namespace", "name": name, "merge": merge});
            steps.push(json!({"at": self.span(storm.as_secs()), "patch": patch}));
        }
        steps
    }

    fn join_or_leave(&mut self, name: &str, joins: bool, by_tenants: bool) -> Value {
        let tenant = format!("of-{name}");
        match (by_tenants, joins) {
            (true, true) => {
                json!({"apply": {"kind": "FissionTenant", "metadata": {"name": tenant}, "spec": {"namespace": name}}})
            }
            (true, false) => {
                json!({"delete": {"kind": "FissionTenant", "name": tenant, "lingers": self.pick(["0s", "0s", "1ms"])}})
            }
            (false, _) => {
                let label =
                    if joins { Some("preview") } else { self.pick([None, Some("production")]) };
                json!({"patch": {"kind": "Namespace", "name": name, "merge": {"metadata": {"labels": {"env": label}}}}})
            }
        }
    }
}
