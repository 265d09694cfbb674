use ebb_core::api::Kind;
use ebb_core::{Command, Notice};
use serde_json::{Value, json};

use super::Write::{Delete, Patch, Scale, Status};
use super::{MINIMUM_OF_ONE, Rig, hello};
use crate::model::fact::{Fact, Stage};

/// ebb gives this as the function's state, both in its condition and when it is asked.
fn shows<'a>(rig: &'a mut Rig, reason: &str) -> &'a mut Rig {
    let generation =
        rig.world.cx.model.api.get(Kind::Function, &hello()).unwrap().metadata.generation;
    rig.world.cx.checker.history.cases.all[0].truth.reason =
        serde_json::from_value(json!(reason)).ok();
    rig.lands(Status(json!({"conditions": [{"type": "Ready", "reason": reason, "observedGeneration": generation}]})))
}

fn spec(kind: Kind, spec: &Value) -> super::Write {
    Patch(kind, json!({"spec": spec}))
}

#[test]
fn a_problem_that_a_follower_never_logs_as_over_is_reported() {
    let mut rig = Rig::after(200, "replicas: 2", &[]);
    rig.other().commands(&Command::Report(Notice::Problem("it is dark".into())));
    rig.falls_quiet().breaks("F7", "has logged a problem");
}

#[test]
fn a_deletion_that_waits_for_fissions_finalizer_is_reported() {
    let finalizer = json!({"metadata": {"finalizers": ["fission.io/function-cleanup"]}});
    let mut rig = Rig::asleep();
    rig.ignores(Patch(Kind::Function, finalizer)).ignores(Delete(Kind::Function));
    rig.falls_quiet().breaks("F7", "waits for Fission's finalizer");
}

#[test]
fn an_object_that_outlives_its_function_is_reported() {
    Rig::asleep().ignores(Delete(Kind::Function)).falls_quiet().breaks("F7", "Service outlives it");
}

#[test]
fn a_stale_condition_is_reported() {
    let edit = spec(Kind::Function, &json!({"idletimeout": 9}));
    Rig::asleep().ignores(edit).falls_quiet().breaks("F7", "its condition is");
}

#[test]
fn a_false_missing_reference_is_reported() {
    shows(&mut Rig::asleep(), "MissingReference")
        .falls_quiet()
        .breaks("F7", "does not fit its Secrets");
}

#[test]
fn a_missing_object_is_reported() {
    Rig::asleep().ignores(Delete(Kind::Service)).falls_quiet().breaks("F7", "it has no Service");
}

#[test]
fn a_label_that_is_not_passed_on_is_reported() {
    let label = Patch(Kind::Function, json!({"metadata": {"labels": {"team": "a"}}}));
    Rig::asleep().ignores(label).falls_quiet().breaks("F7", "lacks the label team");
}

#[test]
fn a_field_that_is_not_applied_is_reported() {
    let mut rig = Rig::asleep();
    rig.ignores(spec(Kind::Function, &json!({"podspec": {"nodeSelector": {"pool": "a"}}})));
    shows(&mut rig, "Available").falls_quiet().breaks("F7", "lacks something that it asks for");
}

#[test]
fn a_field_that_is_not_taken_away_is_reported_whatever_else_was_edited_by_hand() {
    let steps = [
        "{at: 5s, patch: {name: hello, merge: {spec: {podspec: {nodeSelector: {pool: a}}}}}}",
        "{at: 9s, patch: {kind: Deployment, name: hello, merge: {metadata: {labels: {a: b}}}}}",
    ];
    let mut rig = Rig::after(200, "", &steps);
    rig.ignores(spec(Kind::Function, &json!({"podspec": {"nodeSelector": null}})));
    shows(&mut rig, "Available")
        .falls_quiet()
        .breaks("F7", "still has /spec/template/spec/nodeSelector");
}

#[test]
fn wrong_bounds_on_the_hpa_are_reported() {
    let edit = spec(Kind::HorizontalPodAutoscaler, &json!({"maxReplicas": 9}));
    Rig::asleep().ignores(edit).falls_quiet().breaks("F7", "its HPA lacks");
}

#[test]
fn a_function_that_is_left_awake_is_reported() {
    Rig::asleep().ignores(Scale(2)).falls_quiet().breaks("F7", "it has 2 replicas");
}

#[test]
fn a_service_that_selects_other_pods_is_reported() {
    let edit = spec(Kind::Service, &json!({"selector": {"extra": "label"}}));
    Rig::asleep().ignores(edit).falls_quiet().breaks("F7", "selects other pods");
}

#[test]
fn a_service_that_leads_to_another_port_is_reported() {
    let edit = spec(Kind::Service, &json!({"ports": [{"port": 80, "targetPort": 1}]}));
    Rig::asleep().ignores(edit).falls_quiet().breaks("F7", "another port");
}

#[test]
fn a_fault_on_a_function_that_serves_is_reported() {
    let mut rig = Rig::after(200, "", &[MINIMUM_OF_ONE]);
    shows(&mut rig, "CrashLoop").falls_quiet().breaks("F7", "it serves, and shows CrashLoop");
}

#[test]
fn a_stuck_function_that_shows_no_fault_is_reported() {
    let mut rig = Rig::after(200, "", &[MINIMUM_OF_ONE]);
    rig.ignores(Scale(2)).falls_quiet().breaks("F7", "shows no fault");
}

#[test]
fn a_write_with_nothing_happening_is_reported_and_so_is_one_after_a_restart() {
    for (stage, when) in
        [(Stage::Quiet, "with nothing happening"), (Stage::Restarted, "after a restart")]
    {
        Rig::asleep()
            .observe(Fact::Stage(stage))
            .sends(Patch(Kind::Service, json!({})))
            .breaks("F7", when);
    }
}

#[test]
fn a_needless_rollout_is_reported() {
    let template = json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}});
    Rig::awake().lands(spec(Kind::Deployment, &template)).breaks("F7", "no edit called for it");
}

#[test]
fn an_hpa_that_can_do_nothing_is_reported() {
    let single = json!({"spec": {"InvokeStrategy": {"ExecutionStrategy": {"MaxScale": 1}}}});
    let observed =
        json!({"conditions": [{"type": "Ready", "reason": "Available", "observedGeneration": 2}]});
    let mut rig = Rig::asleep();
    rig.ignores(Patch(Kind::Function, single)).ignores(Status(observed));
    rig.falls_quiet().breaks("F7", "an HPA that can do nothing");
}
