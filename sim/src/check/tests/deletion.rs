use ebb_core::api::{Kind, Verb};
use serde_json::{Value, json};

use super::Write::{Delete, Patch, Scale};
use super::{NO_IDLE_TIME, Rig, Write};

/// Deletes a Service with these labels, which no Function of the world has ever had.
fn deletes_a_stray<'a>(rig: &'a mut Rig, labels: &Value) -> &'a mut Rig {
    let object =
        json!({"metadata": {"name": "stray", "labels": labels}, "spec": {"ports": [{"port": 80}]}});
    rig.ignores(Write::raw(Kind::Service, Verb::Create { object }));
    rig.sends(Write::unguarded_delete(Kind::Service, "stray"))
}

fn labels(namespace: &str) -> Value {
    json!({"executorType": "container", "functionNamespace": namespace, "functionName": "gone", "functionUid": "1"})
}

#[test]
fn a_deletion_with_no_read_of_the_function_is_reported() {
    Rig::awake().sends(Delete(Kind::Service)).breaks("F6", "without a read");
}

#[test]
fn the_deletion_of_a_stray_object_with_no_read_of_its_function_is_reported() {
    deletes_a_stray(&mut Rig::awake(), &labels("default")).breaks("F6", "taken for an orphan");
}

#[test]
fn the_deletion_of_an_object_of_no_function_is_reported() {
    deletes_a_stray(&mut Rig::awake(), &json!({})).breaks("F6", "is no function's");
}

#[test]
fn the_deletion_of_a_stray_object_of_an_unwatched_namespace_is_reported() {
    let mut rig = Rig::after(30, "namespaces: [default]", &[]);
    deletes_a_stray(&mut rig, &labels("team")).breaks("F6", "is of an unwatched namespace");
}

#[test]
fn a_write_to_a_function_in_an_unwatched_namespace_is_reported() {
    let mut rig = Rig::after(30, "namespaces: [team]", &[]);
    rig.sends(Write::Status(json!({}))).breaks("F6", "Function default/hello was written");
}

#[test]
fn a_write_to_an_object_in_an_unwatched_namespace_is_reported() {
    let mut rig = Rig::after(30, "namespaces: [team]", &[]);
    rig.sends(Patch(Kind::Service, json!({}))).breaks("F6", "a Service of hello was written");
}

#[test]
fn a_patch_with_no_precondition_is_reported() {
    let mut rig = Rig::awake();
    let patch =
        Verb::Patch { name: rig.workload.name.clone(), subresource: None, patch: json!({}) };
    rig.sends(Write::raw(Kind::Service, patch)).breaks("F6", "no precondition");
}

#[test]
fn a_write_for_an_undecodable_function_is_reported() {
    let garbling = "{at: 5s, patch: {name: hello, merge: {spec: {idletimeout: soon}}}}";
    Rig::after(30, "", &[garbling])
        .sends(Patch(Kind::Service, json!({})))
        .breaks("F6", "undecodable");
}

#[test]
fn a_scale_down_with_no_watch_is_reported() {
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME, "{at: 20s, outage: 1m}"]);
    rig.sends(Scale(0)).breaks("F6", "with no watch");
}

#[test]
fn the_removal_of_anothers_finalizer_is_reported() {
    let finalizers = |all: Value| Patch(Kind::Function, json!({"metadata": {"finalizers": all}}));
    let mut rig = Rig::awake();
    rig.ignores(finalizers(json!(["example.com/keep"])))
        .lands(finalizers(json!([])))
        .breaks("F6", "took a finalizer");
}
