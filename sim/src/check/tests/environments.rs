use ebb_core::api::{Kind, ObjectName, Request, Verb};
use ebb_core::{Answer, Call};
use serde_json::{Value, json};

use super::{CALL, HELLO, Rig, Write};
use crate::model::fact::{Fact, Visit};
use crate::scenario::Client;

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/scenarios/shop.yaml");
const WEB_NEEDS_DB: &str =
    "{patch: {kind: Service, name: web, merge: {metadata: {annotations: {ebb/needs: db}}}}}";
const IN_USE: &str = "{at: 100s, every: 10s, connect: web}";

/// With no step, the group sleeps after about a minute.
fn after(seconds: u64, steps: &[&str]) -> Rig {
    let steps = steps.join(", ");
    let ebb = "{services: true, gatewayOnly: true}";
    let yaml = format!(
        "{{version: 1, duration: 1h, ebb: {ebb}, files: ['{SHOP}'], manifests: [{HELLO}], steps: [{steps}]}}"
    );
    Rig::running(seconds, &yaml)
}

fn on_namespace(annotation: &str) -> String {
    format!(
        "{{patch: {{kind: Namespace, name: default, merge: {{metadata: {{annotations: {{{annotation}}}}}}}}}}}"
    )
}

fn scale(kind: Kind, name: &str, replicas: u32) -> Write {
    let patch = json!({"spec": {"replicas": replicas}});
    let verb = Verb::Patch { name: name.into(), subresource: None, patch };
    let mut request = Request::new(kind, Some("default".into()), verb);
    request.unfiltered = true;
    Write::Raw(request)
}

fn visits_web(rig: &mut Rig, client: Value) -> &mut Rig {
    let client: Client = serde_json::from_value(client).unwrap();
    let entrance = &ObjectName::new("default", "web");
    let ports = &rig.world.cx.checker.history.processes[&rig.process].ports;
    let port = *ports.iter().find(|(_, service)| *service == entrance).unwrap().0;
    rig.observe(Fact::Visit(&Visit {
        call: CALL,
        entrance,
        client: &client,
        is_http: true,
        pod_of: None,
    }))
    .takes(Call::Connect { port, client: Default::default(), trace: None })
}

#[test]
fn an_answer_that_no_rule_allows_or_a_held_match_is_reported() {
    let ignored = Answer::Ignored { status: 200 };
    visits_web(&mut after(300, &[]), json!({})).answers(ignored).breaks("E1", "no rule matches");
    visits_web(&mut after(300, &[]), json!({"path": "/healthz"}))
        .hangs(5)
        .breaks("E1", "been held");
}

#[test]
fn a_wake_without_a_use_or_a_group_that_stays_up_is_reported() {
    let late_use = "{at: 200s, connect: web}";
    after(600, &[late_use])
        .lands(scale(Kind::Deployment, "web", 1))
        .breaks("E1", "nothing has used it");
    after(210, &[late_use]).hangs(300).breaks("E1", "is still awake");
}

#[test]
fn a_page_for_a_program_or_none_for_a_browser_is_reported() {
    let with_page = on_namespace("ebb/waiting-page: 'true'");
    let page = serde_json::from_value(json!({"name": "web", "workloads": []})).unwrap();
    let mut rig = after(300, &[&with_page]);
    visits_web(&mut rig, json!({})).answers(Answer::Starting(page)).breaks("E2", "must be held");
    let mut rig = after(300, &[&with_page]);
    visits_web(&mut rig, json!({"browser": true})).hangs(5).breaks("E2", "has got no page");
}

#[test]
fn a_sleep_within_the_hours_or_no_wake_for_them_is_reported() {
    let hours = on_namespace("ebb/awake: '00:05-00:10 UTC'");
    after(400, &[&hours]).sends(scale(Kind::Deployment, "web", 0)).breaks("E3", "keep it awake");
    after(290, &[&hours]).hangs(20).hangs(10).breaks("E3", "is still asleep");
}

#[test]
fn a_member_that_sleeps_or_stays_asleep_while_another_is_used_is_reported() {
    let sleep = || scale(Kind::StatefulSet, "db", 0);
    let no_job = "{delete: {kind: CronJob, name: report}}";
    after(305, &[IN_USE, no_job]).sends(sleep()).breaks("E4", "after the last use of default/web");
    let open = "{at: 100s, connect: {service: web, lasting: 1h}}";
    after(300, &[open, no_job]).sends(sleep()).breaks("E4", "under an open connection");
    visits_web(&mut after(300, &[]), json!({})).hangs(1).hangs(8).breaks("E4", "is still asleep");
    let job = "{at: 30s, runJob: {cronJob: report, for: 1h}}";
    after(300, &[job]).sends(sleep()).breaks("E4", "while a Job");
}

#[test]
fn a_start_before_what_is_needed_is_reported() {
    let mut rig = after(300, &[WEB_NEEDS_DB]);
    visits_web(&mut rig, json!({}))
        .lands(scale(Kind::Deployment, "web", 1))
        .breaks("E5", "before default/db");
    let mut rig = after(300, &[WEB_NEEDS_DB]);
    visits_web(&mut rig, json!({})).answers(super::target("[::1]:80")).breaks("E5", "has reached");
}

#[test]
fn a_sleep_below_the_lower_bound_or_of_an_observed_workload_is_reported() {
    let sleep = || scale(Kind::Deployment, "web", 0);
    let no_job = "{delete: {kind: CronJob, name: report}}";
    let auto = on_namespace("ebb/idle: auto, ebb/idle-min: 20s");
    after(305, &[&auto, IN_USE, no_job]).sends(sleep()).breaks("E4", "after the last use");
    after(300, &[&on_namespace("ebb/mode: observe")]).sends(sleep()).breaks("E3", "keep it awake");
}

#[test]
fn a_wake_ahead_of_no_regular_use_or_a_stay_past_the_upper_bound_is_reported() {
    let steps = [&on_namespace("ebb/idle: auto, ebb/idle-max: 40s"), "{at: 200s, connect: web}"];
    after(210, &steps).hangs(400).breaks("E1", "is still awake");
    after(600, &steps).lands(scale(Kind::Deployment, "web", 1)).breaks("E1", "nothing has used it");
}
