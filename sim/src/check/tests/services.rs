use ebb_core::api::{Kind, ObjectName, Verb};
use ebb_core::{Call, Command};
use serde_json::{Value, json};

use super::{CALL, Rig, Write};
use crate::model::fact::{Fact, Loss};

const DEPLOYMENT: &str = "{apply: {kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
    template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, ports: [{containerPort: 80}]}]}}}}}";
/// Its workload sleeps after about 215 s.
const SERVICE: &str = "{apply: {kind: Service, metadata: {name: web, labels: {ebb/sleep: 'true'}, annotations: {ebb/idle: 200s}},
    spec: {selector: {app: web}, ports: [{port: 80, targetPort: 80}]}}}";

fn web() -> ObjectName {
    ObjectName::new("default", "web")
}

fn after(seconds: u64, steps: &[&str]) -> Rig {
    Rig::after(seconds, "services: true", &[&[DEPLOYMENT, SERVICE], steps].concat())
}

fn patch(kind: Kind, name: &str, patch: Value) -> Write {
    let Write::Raw(mut request) =
        Write::raw(kind, Verb::Patch { name: name.into(), subresource: None, patch })
    else {
        unreachable!()
    };
    request.unfiltered = true;
    Write::Raw(request)
}

fn scale(replicas: u32) -> Write {
    patch(Kind::Deployment, "web", json!({"spec": {"replicas": replicas}}))
}

fn connects(rig: &mut Rig) -> &mut Rig {
    let port = *rig.world.cx.checker.history.processes[&rig.process].ports.keys().next().unwrap();
    rig.takes(Call::Connect { port, client: Default::default(), trace: None })
}

#[test]
fn a_sleep_before_ebb_has_seen_a_whole_idle_time_is_reported() {
    after(100, &[]).sends(scale(0)).breaks("W1", "has not seen all connections");
}

#[test]
fn a_sleep_while_kube_proxy_leads_to_the_pods_is_reported() {
    let unlabel = "{patch: {kind: Service, name: web, merge: {metadata: {labels: null}}}}";
    after(300, &[unlabel]).lands(scale(0)).breaks("W1", "kube-proxy sent the clients");
}

#[test]
fn a_sleep_under_a_connection_or_soon_after_one_is_reported() {
    let open = "{at: 100s, connect: {service: web, lasting: 10m}}";
    after(400, &[open]).sends(scale(0)).breaks("F1", "under an open connection");
    after(250, &["{at: 100s, connect: web}"]).sends(scale(0)).breaks("F1", "after its last use");
}

#[test]
fn a_connection_that_reaches_the_wrong_port_is_reported() {
    let reached = Fact::Reached { service: &web(), port_name: "", workload: &web(), pod_port: 81 };
    after(100, &[]).observe(reached).breaks("W2", "has reached port 81");
}

#[test]
fn a_connection_that_is_lost_closed_or_held_for_ever_is_reported() {
    after(300, &[]).observe(Fact::Lost(&web(), Loss::NobodyListens)).breaks("W2", "was lost");
    connects(&mut after(100, &[])).commands(&Command::Close(CALL)).breaks("W2", "was in use");
    connects(&mut after(100, &[])).hangs(400).breaks("W2", "is still held");
    connects(&mut after(300, &[])).hangs(20).breaks("F5", "nothing has been woken");
}

#[test]
fn a_change_beyond_ebbs_own_fields_is_reported() {
    let edit = patch(Kind::Service, "web", json!({"metadata": {"labels": {"a": "b"}}}));
    after(100, &[]).lands(edit).breaks("W3", "more of Service");
}

#[test]
fn a_wake_at_another_count_or_from_anothers_zero_is_reported() {
    after(300, &[]).lands(scale(1)).breaks("W3", "woken with 1 replicas, and had 2");
    after(100, &[]).ignores(scale(0)).lands(scale(2)).breaks("W3", "which it had not written");
}

#[test]
fn a_service_that_is_not_given_back_is_reported() {
    let unlabel = patch(Kind::Service, "web", json!({"metadata": {"labels": null}}));
    after(300, &[]).ignores(unlabel).falls_quiet().breaks("W4", "left something on it");
}

#[test]
fn a_key_that_is_put_back_at_once_is_reported() {
    let key = patch(Kind::Service, "web", json!({"spec": {"selector": {"ebb/proxied": "true"}}}));
    let steps = "{version: 1, duration: 1h, ebb: {services: true}, steps: [{at: 5s, gitOps: {for: 1h}}], manifests: [";
    let [deployment, service] =
        [DEPLOYMENT, SERVICE].map(|step| &step["{apply: ".len()..step.len() - 1]);
    Rig::running(60, &format!("{steps}{}, {deployment}, {service}]}}", super::HELLO))
        .lands(key)
        .breaks("W5", "round 1");
}
