use std::net::Ipv6Addr;

use ebb_core::api::{Kind, ObjectName};
use ebb_core::{Answer, Call};

use super::Write::Scale;
use super::{NO_IDLE_TIME, Rig, failed, forward, hello, target};
use crate::model::fact::{Fact, Stage};
use crate::run::verdict;

/// Sends a request to the address that is so far past that of the function's pod.
fn forwards_to_pod(rig: &mut Rig, offset: u128) -> &mut Rig {
    let pod = rig.world.cx.model.api.all(Kind::Pod).next().unwrap();
    let ip: Ipv6Addr = pod.status["podIP"].as_str().unwrap().parse().unwrap();
    let address = format!("[{}]:80", Ipv6Addr::from(u128::from(ip) + offset));
    rig.takes(forward(hello())).answers(target(&address))
}

#[test]
fn a_second_answer_is_reported() {
    let mut rig = Rig::awake();
    rig.is_asked_for_the_address()
        .gives_the_address()
        .gives_the_address()
        .breaks("F5", "who was not waiting");
}

#[test]
fn a_caller_who_waits_past_the_deadline_is_reported() {
    let call =
        Call::Address { function: ObjectName::new("default", "absent"), uid: None, trace: None };
    Rig::asleep().takes(call).hangs(125).breaks("F5", "after its deadline");
}

#[test]
fn a_caller_who_waits_beside_a_ready_pod_is_reported() {
    Rig::awake().is_asked_for_the_address().hangs(2).breaks("F5", "after it could be served");
}

#[test]
fn a_repaired_service_excuses_no_wait() {
    let mut rig = Rig::after(30, "", &["{at: 5s, delete: {kind: Service, name: hello}}"]);
    rig.is_asked_for_the_address().hangs(2).breaks("F5", "after it could be served");
}

#[test]
fn a_follower_that_finds_no_leader_in_a_healthy_cluster_is_reported() {
    let mut rig = Rig::after(30, "replicas: 2", &[]);
    rig.other()
        .is_asked_for_the_address()
        .answers(failed("NoLeader"))
        .breaks("F5", "no replica leads");
}

#[test]
fn a_follower_that_answers_in_the_leaders_place_is_reported() {
    let mut rig = Rig::after(30, "replicas: 2", &[]);
    rig.other().is_asked_for_the_address().gives_the_address().breaks("F5", "without the leader");
}

#[test]
fn a_request_that_is_let_in_for_no_function_is_reported() {
    let call = forward(ObjectName::new("default", "absent"));
    Rig::awake()
        .takes(call)
        .answers(target("absent.default:80"))
        .breaks("F5", "should have refused");
}

#[test]
fn a_false_not_found_is_reported() {
    Rig::awake()
        .is_asked_for_the_address()
        .answers(failed("NotFound"))
        .breaks("F5", "does not exist");
}

#[test]
fn the_address_of_another_function_is_reported() {
    let other = Answer::Address("other.default".into());
    Rig::awake().is_asked_for_the_address().answers(other).breaks("F5", "got the address other");
}

#[test]
fn the_address_of_a_sleeping_function_is_reported() {
    Rig::asleep().is_asked_for_the_address().gives_the_address().breaks("F5", "no lasting pod");
}

#[test]
fn a_request_to_a_terminating_pod_is_reported() {
    forwards_to_pod(&mut Rig::after(70, "", &[]), 0).breaks("F5", "a terminating pod");
}

#[test]
fn a_request_to_another_pod_than_the_functions_is_reported() {
    forwards_to_pod(&mut Rig::awake(), 1).breaks("F5", "is not its own");
}

#[test]
fn an_address_during_a_scale_down_is_reported() {
    let mut rig = Rig::after(30, "", &[NO_IDLE_TIME]);
    rig.sends(Scale(0))
        .is_asked_for_the_address()
        .gives_the_address()
        .breaks("F5", "could still land");
}

#[test]
fn a_request_on_a_follower_during_a_scale_down_is_reported() {
    let mut rig = Rig::after(30, "replicas: 2", &[NO_IDLE_TIME]);
    forwards_to_pod(rig.sends(Scale(0)).other(), 0).breaks("F5", "could still land");
}

#[test]
fn a_healthy_function_that_fails_its_caller_is_reported() {
    let mut rig = Rig::asleep();
    rig.observe(Fact::Stage(Stage::Probing)).is_asked_for_the_address();
    rig.answers(failed("StartTimedOut")).breaks("F8", "with no fault left");
}

#[test]
fn a_panic_is_reported() {
    let broken = verdict(&mut Rig::awake().world, |_| panic!("out of bounds"));
    assert_eq!(broken, Some(("F8", "a panic: out of bounds".to_owned())));
}

#[test]
fn a_refusal_of_a_functions_only_request_is_reported() {
    Rig::asleep()
        .takes(forward(hello()))
        .answers(failed("Overloaded"))
        .breaks("F8", "for want of room");
}
