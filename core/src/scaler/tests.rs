//! The scaler alone, with a made-up workload that belongs to no source.

use std::time::Duration;

use super::{Decision, Permits, Policy, Scale, Scaler, Target};
use crate::Time;
use crate::api::Version;

const ALL_CLEAR: Permits =
    Permits { traffic_is_paused: true, view_is_current: true, may_scale_up: true };

/// A workload with three replicas and an idle time of a minute.
struct Database {
    scaler: Scaler,
    target: Target,
    now: Time,
}

impl Database {
    fn adopt() -> Self {
        let policy = Policy {
            min_scale: 0,
            scales_down: true,
            idle: Duration::from_secs(60),
            start_timeout: Duration::from_secs(120),
        };
        let scale = Scale { replicas: 3, version: Version(1), generation: 1, is_settled: true };
        let target = Target {
            policy,
            scale: Some(scale),
            active_requests: 0,
            newest_starting_pod: None,
            is_kept_awake: false,
        };
        let mut scaler = Scaler::new(Time::ZERO);
        scaler.adopt(Time::ZERO, &target, false);
        Self { scaler, target, now: Time::ZERO }
    }

    fn scale(&mut self) -> &mut Scale {
        self.target.scale.as_mut().unwrap()
    }

    fn decision_after(&mut self, seconds: u64) -> Option<Decision> {
        self.now = self.now + Duration::from_secs(seconds);
        self.scaler.resolve_scale_down(self.now, self.target.scale.unwrap());
        self.scaler.advance(self.now, &self.target);
        self.scaler.decide(self.now, &self.target, ALL_CLEAR)
    }

    fn send_scale_down(&mut self) {
        self.scaler.on_scale_down_sent(self.target.scale.unwrap(), 0);
    }

    fn set_replicas(&mut self, replicas: u32) {
        let scale = self.scale();
        let before = std::mem::replace(&mut scale.replicas, replicas);
        scale.version.0 += 1;
        scale.generation += 1;
        scale.is_settled = false;
        self.scaler.on_scale_change(self.now, &self.target, before, false);
    }
}

#[test]
fn a_target_sleeps_when_idle_wakes_on_demand_and_sleeps_again() {
    let mut database = Database::adopt();
    assert_eq!(database.decision_after(59), None);
    assert_eq!(database.decision_after(1), Some(Decision::ScaleDown(0)));
    database.send_scale_down();
    database.set_replicas(0);
    database.scale().is_settled = true;
    assert_eq!(database.decision_after(3600), None);
    assert!(!database.scaler.is_awake());

    database.scaler.on_demand(database.now, 0);
    assert_eq!(database.decision_after(0), Some(Decision::ScaleUp(1)));
    database.set_replicas(1);
    assert_eq!(database.decision_after(100), None, "a pod that is starting gets its time");
    database.scale().is_settled = true;
    assert_eq!([0, 59].map(|seconds| database.decision_after(seconds)), [None, None]);
    assert_eq!(database.decision_after(1), Some(Decision::ScaleDown(0)));
}

#[test]
fn a_target_that_is_kept_awake_wakes_with_no_use_and_sleeps_once_it_is_let_go() {
    let mut database = Database::adopt();
    database.send_scale_down();
    database.set_replicas(0);
    database.scale().is_settled = true;
    assert_eq!(database.decision_after(60), None);
    database.target.is_kept_awake = true;
    assert_eq!(database.decision_after(0), Some(Decision::ScaleUp(1)));
    database.set_replicas(1);
    database.scale().is_settled = true;
    assert_eq!([0, 3600].map(|seconds| database.decision_after(seconds)), [None, None]);
    database.target.is_kept_awake = false;
    assert_eq!(database.decision_after(0), Some(Decision::ScaleDown(0)));
}

#[test]
fn a_target_that_is_asked_to_sleep_waits_only_for_its_open_requests() {
    let mut database = Database::adopt();
    database.target.active_requests = 1;
    database.scaler.on_asked_to_sleep();
    assert_eq!(database.decision_after(5), None);
    database.target.active_requests = 0;
    database.scaler.on_use(database.now);
    assert_eq!(database.decision_after(0), Some(Decision::ScaleDown(0)));
    database.scaler.on_new_client();
    assert_eq!(database.decision_after(0), None);
}

#[test]
fn an_active_request_keeps_a_target_awake() {
    let mut database = Database::adopt();
    database.target.active_requests = 1;
    assert_eq!(database.decision_after(3600), None);
}

#[test]
fn a_scale_down_in_doubt_is_cancelled_when_the_target_is_wanted_again() {
    let mut database = Database::adopt();
    assert_eq!(database.decision_after(60), Some(Decision::ScaleDown(0)));
    database.send_scale_down();
    database.scaler.on_scale_down_unanswered();
    database.scaler.on_demand(database.now, 3);
    assert_eq!(database.decision_after(0), Some(Decision::CancelScaleDown));
    database.scale().version.0 += 1;
    assert_eq!(database.decision_after(0), None);
    assert!(database.scaler.is_awake_with_pods(3));
}
