//! The steps of worlds with several replicas.

use std::time::Duration;

use serde_json::{Value, json};

use super::leases::Makers;
use super::{Dice, raced, typed};
use crate::scenario::{Scenario, Span};

const REPLICAS: Makers = (
    2,
    &[
        |d| json!({"gateway": {"function": d.function(), "lasting": d.pick(["0s", "20s", "300s"])}}),
        |d| json!({"gateway": d.function(), "every": d.pick(["5s 400ms", "31s", "600ms"])}),
        |d| json!({"partition": {"for": d.span(40), "fromApiToo": d.random.bool()}}),
        |d| json!({"follower": {"partition": {"for": d.span(30), "fromApiToo": d.random.bool()}}}),
        |d| {
            let cut = json!({"partition": {"for": d.span(60), "fromApiOnly": true}});
            d.pick([json!({"follower": cut}), cut])
        },
        |d| json!({"follower": {d.pick(["pause", "restart"]): d.span(20)}}),
        |d| json!({"follower": {"crash": {"down": d.span(120)}}}),
        |d| json!({d.pick(["pause", "restart"]): d.span(60)}),
    ],
);

impl Dice {
    pub(super) fn replicate(&mut self, scenario: &mut Scenario, steps: &mut Vec<Value>) {
        scenario.ebb.replicas = std::num::NonZeroU8::new(self.pick([2, 2, 3]));
        steps.retain(|step| step["rival"].is_null());
        steps.extend(self.scatter(REPLICAS, scenario.duration.0.as_secs()));
        if scenario.ebb.leases && self.random.bool() {
            let at = self.span(scenario.duration.0.as_secs());
            steps.push(json!({"at": at, "follower": {"overload": self.span(60)}}));
        }
        if self.random.bool() {
            steps.extend(self.follower_race(scenario));
        }
    }

    /// Adds a function that is due to sleep at 115 s, and has a follower use it around then.
    fn follower_race(&mut self, scenario: &mut Scenario) -> Vec<Value> {
        // With the short idle time, it is a router's address that keeps it up.
        let (idle, last_use) = self.pick([(70, "45s"), (20, "50s")]);
        scenario.manifests.push(typed(raced("shared", 0, idle)));
        scenario.duration = scenario.duration.max(Span::seconds(180));
        let request = |at: Span| json!({"at": at, "follower": {"gateway": {"function": "shared", "lasting": "30s"}}});
        let stall = |kind| json!({"at": "114s", "stallWatch": {"kind": kind, "for": "20s"}});
        let fault = self.pick(["lateWrite", "lostRequest", "lateReply"]);
        let soon_after = Span(Duration::from_secs(116) + self.span(4).0);
        let mut steps = self.pick([
            // The scale-down is in doubt, or has landed and no watch shows it.
            vec![
                json!({"at": "114s", "api": {"fault": fault, "for": "2s", "only": "deployments/scale"}}),
                request(soon_after),
            ],
            vec![stall("Deployment"), stall("Pod"), request(soon_after)],
            // The leader has never heard of the follower, or has heard nothing for a while.
            vec![
                json!({"at": "100s", "follower": {"crash": {"down": "10s"}}}),
                json!({"at": "110s 1ms", "follower": {"partition": {"for": "20s"}}}),
                request(Span::seconds(111)),
            ],
            vec![
                json!({"at": "90s", "follower": {"partition": {"for": "18s"}}}),
                json!({"at": "102s", "follower": {"call": "shared"}}),
            ],
        ]);
        steps.extend(["1s", last_use].map(|at| json!({"at": at, "call": "shared"})));
        steps
    }
}
