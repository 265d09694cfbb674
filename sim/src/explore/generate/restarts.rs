//! Adds to a world of functions a restart whose lists are slow, with callers who come while they load.

use std::time::Duration;

use serde_json::json;

use super::{Dice, typed};
use crate::scenario::{Scenario, Span};

impl Dice {
    pub(super) fn restart_with_slow_lists(&mut self, scenario: &mut Scenario) {
        let at = self.span(scenario.duration.0.as_secs() - 60);
        let only = self.pick(["list functions", "list services", "list deployments", "list pods"]);
        let slow = json!({"fault": "lateReply", "for": "20s", "only": only, "percent": self.pick([None, Some(50)])});
        let mut steps =
            vec![json!({"at": at, "api": slow}), json!({"at": at, "crash": {"down": "100ms"}})];
        for function in self.functions.clone() {
            let soon = Span(at.0 + Duration::from_millis(self.random.u64(100..5_000)));
            steps.push(json!({"at": soon, self.pick(["call", "request", "gateway"]): function}));
        }
        scenario.steps.extend(steps.into_iter().map(typed));
        scenario.steps.sort_by_key(|step| step.at);
    }
}
