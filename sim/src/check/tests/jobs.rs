use serde_json::{Value, json};

use super::Rig;
use crate::model::fact::{EVENTS, Fact, JobEvent, Writer};

/// The job `a` is live.
fn running() -> Rig {
    Rig::after(200, "yuanrong: true", &["{at: 1s, job: {id: a, for: 1h}}"])
}

fn idle() -> Rig {
    Rig::after(200, "yuanrong: true", &[])
}

fn ended(killing: bool) -> Value {
    json!({"state": "ended", "job": true, "killing": killing, "since": 5})
}

fn happens(rig: &mut Rig, news: JobEvent) -> &mut Rig {
    rig.observe(Fact::Job(&"a".into(), news))
}

fn consumes(rig: &mut Rig) -> &mut Rig {
    rig.observe(Fact::Committed(Writer::Ebb(rig.process), &[(format!("{EVENTS}a").into(), None)]))
}

#[test]
fn a_job_that_expires_early_is_reported() {
    running().stores("a", &ended(true)).breaks("L1", "job a expired");
}

#[test]
fn a_job_that_an_older_event_ends_is_reported() {
    let mut rig = idle();
    happens(&mut rig, JobEvent::Ends)
        .waits(1)
        .stores("a", &json!({"state": "live", "ttlSeconds": 300}));
    rig.stores("a", &ended(true)).breaks("L1", "an event older than its lease");
}

#[test]
fn a_job_that_expires_while_the_manager_runs_is_reported() {
    let mut rig = running();
    rig.observe(Fact::ManagerRuns(true))
        .waits(300)
        .stores("a", &ended(true))
        .breaks("L2", "had its renewals");
}

#[test]
fn an_event_that_is_taken_from_the_manager_is_reported() {
    consumes(running().observe(Fact::ManagerRuns(true)).waits(41)).breaks("L2", "was taken from");
}

#[test]
fn an_event_that_is_left_waiting_is_reported() {
    happens(&mut running(), JobEvent::Renews).waits(3).beats().breaks("L3", "is left waiting");
}

#[test]
fn a_job_that_is_never_imported_is_reported() {
    happens(&mut idle(), JobEvent::RenewsWithTheManager)
        .falls_quiet()
        .breaks("L3", "never imported");
}

#[test]
fn an_event_that_is_deleted_with_no_effect_is_reported() {
    consumes(happens(&mut idle(), JobEvent::Renews)).breaks("L4", "with no effect stored");
}

#[test]
fn an_event_that_stays_in_etcd_is_reported() {
    happens(&mut idle(), JobEvent::Renews).falls_quiet().breaks("L4", "still in etcd");
}

#[test]
fn the_kill_of_a_live_job_is_reported() {
    running()
        .observe(Fact::Kill { job: &"a".into(), accepted: true })
        .breaks("L5", "while its lease was live");
}

#[test]
fn an_end_with_no_kill_is_reported() {
    idle().stores("a", &ended(false)).breaks("L5", "no kill on record");
}

#[test]
fn a_kill_that_is_given_up_is_reported() {
    idle().stores("a", &ended(true)).stores("a", &ended(false)).breaks("L5", "was given up");
}

#[test]
fn a_kill_that_never_happens_is_reported() {
    idle().stores("a", &ended(true)).falls_quiet().breaks("L5", "never killed");
}
