use ebb_core::Input;
use ebb_core::api::{Kind, Verb};

use super::Write::Scale;
use super::{CALL, MINIMUM_OF_ONE, NO_IDLE_TIME, Rig, Write, forward, hello, target};

#[test]
fn a_scale_down_within_the_idle_time_is_reported() {
    Rig::awake().sends(Scale(0)).breaks("F1", "within its idle time");
}

#[test]
fn a_scale_down_while_a_caller_waits_is_reported() {
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME]);
    rig.is_asked_for_the_address().sends(Scale(0)).breaks("F1", "while a caller waited");
}

#[test]
fn a_scale_down_under_a_request_is_reported() {
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME, "{gateway: {function: hello, lasting: 5m}}"]);
    rig.sends(Scale(0)).breaks("F1", "while the gateway carried");
}

#[test]
fn a_scale_down_of_a_starting_pod_is_reported() {
    Rig::after(1, "", &[NO_IDLE_TIME]).sends(Scale(0)).breaks("F1", "of starting");
}

#[test]
fn a_scale_down_by_a_leader_that_has_yet_to_hear_who_is_there_is_reported() {
    Rig::after(11, "replicas: 2", &[NO_IDLE_TIME])
        .sends(Scale(0))
        .breaks("F1", "listened for only");
}

#[test]
fn a_scale_down_under_a_request_on_a_follower_is_reported() {
    let request = "{at: 5s, follower: {gateway: {function: hello, lasting: 5m}}}";
    let mut rig = Rig::after(30, "replicas: 2", &[NO_IDLE_TIME, request]);
    rig.sends(Scale(0)).breaks("F1", "while a follower carried");
}

#[test]
fn a_scale_down_while_a_follower_holds_a_request_is_reported() {
    let steps = [
        NO_IDLE_TIME,
        "{at: 20s, stallController: 5m}",
        "{at: 21s, killPod: hello}",
        "{at: 22s, follower: {gateway: hello}}",
    ];
    Rig::after(30, "replicas: 2", &steps).sends(Scale(0)).breaks("F1", "while a follower held");
}

#[test]
fn a_scale_down_soon_after_a_request_that_a_follower_has_yet_to_report_is_reported() {
    let mut rig = Rig::after(63, "replicas: 2", &[]);
    let service = target(&format!("{}:80", rig.address()));
    rig.other().takes(forward(hello())).answers(service).is_told(&Input::HangUp(CALL));
    rig.other().sends(Scale(0)).breaks("F1", "its last request on a follower");
}

fn hurries_a_pod(rig: &mut Rig) -> &mut Rig {
    let name = format!("{}-1", rig.workload.name);
    rig.sends(Write::raw(
        Kind::Pod,
        Verb::DeleteWithin { name: name.into(), uid: "".into(), seconds: 1 },
    ))
}

#[test]
fn a_pod_that_skips_its_hook_beside_routers_is_reported() {
    hurries_a_pod(&mut Rig::asleep()).breaks("F1", "routers may have requests");
}

#[test]
fn a_pod_that_is_deleted_with_no_scale_down_is_reported() {
    hurries_a_pod(&mut Rig::after(30, "gatewayOnly: true", &[])).breaks("F1", "with no scale-down");
}

#[test]
fn a_pod_that_skips_its_hook_under_a_request_is_reported() {
    let mut rig = Rig::after(
        200,
        "gatewayOnly: true",
        &["{at: 190s, gateway: {function: hello, lasting: 5m}}"],
    );
    hurries_a_pod(rig.ignores(Scale(0))).breaks("F1", "while the gateway carried");
}

#[test]
fn a_scale_down_that_lands_under_a_router_is_reported() {
    Rig::awake().lands(Scale(0)).breaks("F2", "after its address was given out");
}

#[test]
fn a_late_sleep_is_reported_with_one_process_and_with_replicas() {
    Rig::after(64, "", &[]).hangs(5).breaks("F3", "is still up");
    Rig::after(64, "replicas: 2", &[]).hangs(5).breaks("F3", "is still up");
}

#[test]
fn a_fault_of_another_function_or_of_etcd_excuses_no_late_sleep() {
    let other = "{apply: {kind: Function, metadata: {name: other}, spec: {}}}";
    let steps = [
        other,
        "{at: 60s, delete: {name: other, lingers: 5m}}",
        "{at: 60s, etcd: {fault: outage, for: 5m}}",
    ];
    Rig::after(64, "leases: true", &steps).hangs(5).breaks("F3", "hello is still up");
}

#[test]
fn a_count_that_is_not_the_minimum_is_reported() {
    Rig::awake().sends(Scale(3)).breaks("F4", "which is not its minimum");
}

#[test]
fn a_deleted_hpa_that_is_back_excuses_no_count_below_the_minimum() {
    let deletion = "{at: 5s, delete: {kind: HorizontalPodAutoscaler, name: hello}}";
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME, MINIMUM_OF_ONE, deletion]);
    rig.sends(Scale(0)).breaks("F4", "which is not its minimum");
}

#[test]
fn a_wake_that_nothing_asked_for_is_reported() {
    Rig::asleep().sends(Scale(1)).breaks("F4", "nothing asked for it");
}

#[test]
fn a_second_lowering_between_two_uses_is_reported() {
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME, MINIMUM_OF_ONE]);
    rig.ignores(Scale(3)).sends(Scale(1)).lands(Scale(1));
    rig.ignores(Scale(3)).lands(Scale(1)).breaks("F4", "lowered twice");
}

#[test]
fn a_late_wake_is_reported() {
    Rig::asleep().is_asked_for_the_address().hangs(2).breaks("F5", "is still asleep");
}

#[test]
fn a_late_wake_for_a_request_on_a_follower_is_reported() {
    let mut rig = Rig::after(200, "replicas: 2", &[]);
    rig.other().takes(forward(hello())).hangs(2).breaks("F5", "is still asleep");
}

#[test]
fn one_edit_by_hand_excuses_no_late_wake() {
    let mut rig = Rig::after(200, "", &["{at: 10s, scale: {function: hello, replicas: 0}}"]);
    rig.is_asked_for_the_address().hangs(2).breaks("F5", "is still asleep");
}
