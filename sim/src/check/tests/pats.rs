use ebb_core::api::Kind;
use ebb_core::{Answer, Call};
use serde_json::json;

use super::Write::{Delete, Patch};
use super::{Rig, Write, failed};

fn in_use() -> Rig {
    Rig::after(200, "pats: true", &["{at: 1s, instance: {subnet: s, for: 1h}}"])
}

/// The Pat has been empty for a minute and a half.
fn empty() -> Rig {
    Rig::after(400, "pats: true", &["{at: 1s, instance: {subnet: s, for: 1s}}"])
}

fn call() -> Call {
    Call::Pat { request: json!({"subnetID": "s", "xrole": ""}).to_string(), trace: None }
}

fn emptying() -> Write {
    Patch(Kind::Pat, json!({"spec": {"require_count": 0}}))
}

#[test]
fn emptying_a_pat_while_a_caller_waits_is_reported() {
    in_use().takes(call()).sends(emptying()).breaks("P1", "while a caller waited");
}

#[test]
fn handing_out_a_pod_that_is_gone_is_reported() {
    let reply = json!({"patPods": [{"patPodName": "gone"}]}).to_string();
    in_use()
        .takes(call())
        .answers(Answer::PatPods(reply))
        .breaks("P1", "idle, gone or another role's");
}

#[test]
fn emptying_a_pat_that_is_in_use_is_reported() {
    in_use().lands(emptying()).breaks("P1", "below its need");
}

#[test]
fn a_refusal_with_no_fault_is_reported() {
    in_use().takes(call()).answers(failed("Unavailable")).breaks("P2", "with no fault");
}

#[test]
fn a_caller_who_waits_past_the_deadline_is_reported() {
    in_use().takes(call()).hangs(31).breaks("P2", "after its deadline");
}

#[test]
fn an_early_deletion_is_reported() {
    empty().lands(Delete(Kind::Pat)).breaks("P2", "of being empty");
}

#[test]
fn a_late_deletion_is_reported() {
    empty().hangs(600).breaks("P2", "for over ten minutes");
}

#[test]
fn a_pat_that_outlives_all_use_is_reported() {
    empty().falls_quiet().breaks("P2", "outlives all use");
}
