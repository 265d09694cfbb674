use ebb_core::api::Kind;
use ebb_core::{Answer, Command, Input, LeaseOperation, Notice};
use serde_json::{Value, json};

use super::Write::Delete;
use super::{Rig, Write};
use crate::model::fact::{Fact, Writer};

const LABEL: &str = "{at: 2s, patch: {name: hello, merge: {metadata: {labels: {ebb/lease: a}}}}}";
const HOLD: &str = "{at: 1s, hold: {lease: a, term: 30s, for: 1h}}";

/// The function is asleep, and goes with the live lease `a`.
fn held() -> Rig {
    Rig::after(200, "leases: true", &[HOLD, LABEL])
}

fn live(seconds: u64) -> Value {
    json!({"state": "live", "ttlSeconds": seconds})
}

fn ended() -> Value {
    json!({"state": "ended"})
}

fn is_asked(rig: &mut Rig, operation: LeaseOperation) -> &mut Rig {
    rig.observe(Fact::LeaseAsked { call: 0, lease: &"a".into(), operation })
}

fn replies<'a>(rig: &'a mut Rig, by: Writer, lease: &str, answer: &Answer) -> &'a mut Rig {
    rig.observe(Fact::LeaseAnswered { call: 0, lease: &lease.into(), answer: Some((by, answer)) })
}

fn creation(id: &str) -> Answer {
    let report =
        json!({"id": id, "ttlSeconds": 30, "remainingSeconds": 30, "nonce": 1, "created": true});
    Answer::Lease(serde_json::from_value(report).unwrap())
}

#[test]
fn an_early_expiry_is_reported_with_one_process_and_with_replicas() {
    held().stores("a", &ended()).breaks("L1", "early");
    Rig::after(200, "leases: true, replicas: 2", &[HOLD])
        .stores("a", &ended())
        .breaks("L1", "early");
}

#[test]
fn an_expiry_for_time_in_which_nobody_served_is_reported() {
    let mut rig = Rig::after(200, "leases: true", &[HOLD, "{at: 195s, cutClients: 5m}"]);
    rig.waits(31).stores("a", &ended()).breaks("L2", "was not serving");
}

#[test]
fn an_expiry_for_time_in_which_clients_were_turned_away_is_reported() {
    let mut rig = Rig::after(200, "leases: true", &[HOLD, "{at: 185s, overload: 5m}"]);
    (0..40).for_each(|_| _ = rig.is_told(&Input::Overloaded).waits(1).beats());
    rig.stores("a", &ended()).breaks("L2", "was not serving");
}

#[test]
fn a_release_on_an_end_that_a_restore_has_brought_back_is_reported() {
    let mut rig = held();
    let backup = [("/ebb/leases/a".to_owned().into(), Some(ended().to_string().into()))];
    rig.observe(Fact::Restored(&backup)).beats().sends(Delete(Kind::Function));
    rig.breaks("L5", "an end from before its lease was last renewed");
}

#[test]
fn a_lease_that_a_leader_forgets_after_a_restore_is_reported() {
    let mut rig = held();
    rig.observe(Fact::Restored(&[])).beats();
    is_asked(&mut rig, LeaseOperation::Get);
    replies(&mut rig, Writer::Ebb(1), "a", &super::failed("NotFound")).breaks("L7", "is unknown");
}

#[test]
fn a_lease_that_outlives_its_deadline_is_reported() {
    held().stores("b", &live(1)).waits(2).beats().breaks("L3", "after its deadline");
}

#[test]
fn an_outage_of_the_api_server_excuses_no_late_expiry() {
    let mut rig = Rig::after(200, "leases: true", &["{at: 190s, outage: 5m}"]);
    rig.stores("b", &live(1)).waits(2).beats().breaks("L3", "after its deadline");
}

#[test]
fn a_lease_that_outlives_two_terms_during_a_fault_is_reported() {
    let mut rig = Rig::after(200, "leases: true", &["{at: 190s, cutClients: 5m}"]);
    rig.stores("b", &live(1));
    (0..9).for_each(|_| _ = rig.waits(1).beats());
    rig.breaks("L3", "lease b has outlived its client");
}

#[test]
fn a_job_that_outlives_two_terms_is_reported() {
    let job = json!({"state": "live", "ttlSeconds": 1, "job": true});
    held().stores("b", &job).waits(9).beats().breaks("L3", "job b has outlived its client");
}

#[test]
fn a_lease_that_never_ends_is_reported() {
    held().falls_quiet().breaks("L3", "is still live");
}

#[test]
fn a_creation_that_is_acknowledged_and_not_stored_is_reported() {
    replies(&mut held(), Writer::Ebb(1), "b", &creation("b"))
        .breaks("L4", "is not live in the store");
}

#[test]
fn an_end_that_is_acknowledged_and_not_stored_is_reported() {
    replies(&mut held(), Writer::Ebb(1), "a", &Answer::Done).breaks("L4", "before it was stored");
}

#[test]
fn an_id_that_is_taken_again_before_its_release_is_reported() {
    let mut rig = held();
    is_asked(&mut rig, LeaseOperation::End).stores("a", &ended());
    is_asked(&mut rig, LeaseOperation::Hold(None)).stores("a", &live(30));
    replies(&mut rig, Writer::Ebb(1), "a", &creation("a")).breaks("L5", "was taken again");
}

#[test]
fn a_lease_that_is_forgotten_with_no_end_is_reported() {
    held().stores("b", &live(1)).stores("b", &Value::Null).breaks("L5", "was forgotten");
}

#[test]
fn a_release_with_no_resource_version_is_reported() {
    held()
        .sends(Write::unguarded_delete(Kind::Function, "hello"))
        .breaks("L5", "no resource version");
}

#[test]
fn a_release_under_a_live_lease_is_reported() {
    held().sends(Delete(Kind::Function)).breaks("L5", "no record of its lease's end");
}

#[test]
fn a_function_that_outlives_its_lease_is_reported() {
    let mut rig = held();
    is_asked(&mut rig, LeaseOperation::End)
        .stores("a", &ended())
        .falls_quiet()
        .breaks("L5", "hello outlives its lease");
}

#[test]
fn an_answer_by_another_process_than_the_leader_is_reported_and_so_is_a_late_one() {
    replies(&mut held(), Writer::Ebb(2), "a", &creation("a")).breaks("L6", "may no longer lead");
    replies(held().waits(4), Writer::Ebb(1), "a", &creation("a"))
        .breaks("L6", "may no longer lead");
}

#[test]
fn a_release_before_the_time_to_keep_is_reported() {
    let mut rig = held();
    rig.stores("b", &json!({"state": "live", "ttlSeconds": 1, "keepSeconds": 60}));
    rig.stores("b", &json!({"state": "kept"}))
        .stores("b", &ended())
        .breaks("L5", "is to keep its objects");
}

#[test]
fn a_sleep_for_a_lease_that_is_live_is_reported() {
    let notice = Notice::KeptAsleep { function: super::hello(), lease: "a".into() };
    held().observe(Fact::Commanded(1, &Command::Report(notice))).breaks("L5", "is live");
}

#[test]
fn a_former_leaders_write_to_the_table_is_reported() {
    let mut rig = Rig::after(200, "leases: true, leaseStore: kubernetes", &[HOLD]);
    let writes = [("/ebb/leases/b".to_owned().into(), Some(live(30).to_string().into()))];
    rig.observe(Fact::Stored(Writer::Ebb(7), &writes)).breaks("L6", "a former leader");
}
