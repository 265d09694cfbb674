use ebb_core::api::Kind;
use ebb_core::{Command, Input, Notice};
use serde_json::json;

use super::Rig;
use super::Write::Patch;

const ELECTION: &str = "The election";

fn replicas() -> Rig {
    Rig::after(200, "replicas: 2", &[])
}

#[test]
fn a_write_by_a_follower_is_reported() {
    replicas().other().sends(Patch(Kind::Service, json!({}))).breaks(ELECTION, "does not lead");
}

#[test]
fn a_write_long_after_the_last_renewal_is_reported() {
    replicas()
        .waits(11)
        .sends(Patch(Kind::Service, json!({})))
        .breaks(ELECTION, "its last renewal");
}

#[test]
fn an_early_takeover_is_reported() {
    let mut rig = replicas();
    let claim = json!({"spec": {"holderIdentity": format!("1/{}", rig.other().process)}});
    rig.waits(12).lands(Patch(Kind::Lease, claim)).breaks(ELECTION, "took the Lease from another");
}

#[test]
fn a_late_takeover_is_reported() {
    replicas().hangs(17).breaks(ELECTION, "no replica has taken over");
}

#[test]
fn a_released_lease_that_nobody_takes_is_reported() {
    let release = Patch(Kind::Lease, json!({"spec": {"holderIdentity": ""}}));
    replicas().lands(release).hangs(2).breaks(ELECTION, "no replica has taken over");
}

#[test]
fn a_stopping_leader_that_keeps_the_lease_is_reported() {
    replicas().is_told(&Input::Shutdown).hangs(3).breaks(ELECTION, "has not handed over");
}

#[test]
fn a_holder_that_does_not_lead_is_reported() {
    let steps_down = Command::Report(Notice::Leading(false));
    replicas().commands(&steps_down).falls_quiet().breaks(ELECTION, "no replica leads");
}
