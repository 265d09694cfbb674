use ebb_core::api::{Kind, Verb};
use serde_json::json;

use super::Write::{self, Scale};
use super::{Rig, target};
use crate::model::fact::Fact;

/// The function has a pod for each request. It gets so many at 140 s, which last for so long.
fn after(seconds: u64, requests: u32, lasting: &str) -> Rig {
    let limit =
        "{patch: {name: hello, merge: {metadata: {annotations: {ebb/concurrency-limit: '1'}},
        spec: {idletimeout: 3000}}}}";
    let burst = format!(
        "{{at: 140s, every: 1ms, until: 140s {requests}ms, gateway: {{function: hello, lasting: {lasting}}}}}"
    );
    Rig::after(seconds, "gatewayOnly: true", &[limit, &burst])
}

#[test]
fn a_count_above_the_maximum_or_the_need_is_reported() {
    after(160, 2, "5m").sends(Scale(6)).breaks("C1", "above its maximum");
    after(160, 2, "5m").sends(Scale(3)).breaks("C1", "only 2 requests");
}

#[test]
fn a_count_below_the_need_is_reported() {
    after(160, 1, "5m").gets_a_request().hangs(10).breaks("C1", "call for 2");
}

#[test]
fn a_scale_down_within_the_delay_is_reported() {
    after(170, 3, "20s").sends(Scale(2)).breaks("C2", "after it needed 3 pods");
}

#[test]
fn pods_that_are_kept_long_after_the_delay_are_reported() {
    after(170, 3, "5s").hangs(100).breaks("C2", "needs fewer");
}

#[test]
fn the_removal_of_a_pod_that_has_a_request_is_reported() {
    let mut rig = after(160, 5, "5m");
    // A write with no version cannot land, so C2 does not judge it.
    let patch = json!({"spec": {"replicas": 4}, "metadata": {"resourceVersion": ""}});
    let verb = Verb::Patch { name: rig.workload.name.clone(), subresource: None, patch };
    rig.sends(Write::raw(Kind::Deployment, verb));
    let workload = rig.workload.clone();
    rig.world.cx.model.fleets.get_mut(&workload).unwrap().pods[0].terminating = true;
    let name = format!("{}-{}", workload.name, rig.world.cx.model.fleets[&workload].pods[0].id);
    let patch = json!({"metadata": {"labels": {"changed": "true"}}});
    rig.lands(Write::raw(Kind::Pod, Verb::Patch { name: name.into(), subresource: None, patch }));
    rig.breaks("C3", "with 1 requests in flight");
}

#[test]
fn a_request_past_the_limit_is_reported() {
    let mut rig = after(160, 1, "5m");
    let busy = target(&rig.first_pod());
    rig.gets_a_request().answers(busy).breaks("C4", "its limit is 1");
}

#[test]
fn scaling_beside_an_hpa_is_reported() {
    let mut rig = after(160, 1, "5m");
    rig.world.cx.model.scaled[0].has_rival = true;
    rig.observe(Fact::Tick).sends(Scale(2)).breaks("C5", "although an HPA scales it");
}
