//! The steps of worlds with several replicas.

use serde_json::{Value, json};

use super::Dice;
use super::leases::Makers;
use crate::scenario::Scenario;

const REPLICAS: Makers = (
    2,
    &[
        |d| json!({"gateway": {"function": d.function(), "lasting": d.pick(["0s", "20s", "300s"])}}),
        |d| json!({"gateway": d.function(), "every": d.pick(["5s 400ms", "31s", "600ms"])}),
        |d| json!({"partition": {"for": d.span(40), "fromApiToo": d.random.bool()}}),
        |d| json!({"follower": {"partition": {"for": d.span(30), "fromApiToo": d.random.bool()}}}),
        |d| json!({"follower": {d.pick(["pause", "restart"]): d.span(20)}}),
        |d| json!({"follower": {"crash": {"down": d.span(20)}}}),
        |d| json!({d.pick(["pause", "restart"]): d.span(60)}),
    ],
);

impl Dice {
    pub(super) fn replicate(&mut self, scenario: &mut Scenario, steps: &mut Vec<Value>) {
        scenario.ebb.replicas = std::num::NonZeroU8::new(self.pick([2, 2, 3]));
        steps.retain(|step| step["rival"].is_null());
        steps.extend(self.scatter(REPLICAS, scenario.duration.0.as_secs()));
    }
}
