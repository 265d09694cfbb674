//! What the core reports, for a runtime to count.

mod server;

use std::collections::BTreeMap;

use ebb_core::api::{Kind, Outcome, RequestId, Response};
use ebb_core::{Command, Config, Core, Input, Notice, Time};
use serde_json::{Value, json};

/// A cluster of one awake Function. That is invalid, so nothing but its scale is written.
struct Stage {
    core: Core,
    now: Time,
    /// The last request for each verb and resource.
    requests: BTreeMap<(&'static str, &'static str), RequestId>,
    notices: Vec<Notice>,
}

const SCALE: (&str, &str) = ("patch", "deployments/scale");

impl Stage {
    fn with_a_scale_down_in_flight() -> Self {
        let core = Core::new(Time::ZERO, Config::default());
        let mut stage =
            Self { core, now: Time::ZERO, requests: BTreeMap::new(), notices: Vec::new() };
        stage.play(Input::Timeout);
        while !stage.requests.contains_key(&SCALE) {
            stage.now = stage.core.poll_timeout().expect("the function is due to sleep");
            stage.play(Input::Timeout);
        }
        stage.notices.clear();
        stage
    }

    fn play(&mut self, input: Input) {
        self.core.handle(self.now, input);
        while let Some(command) = self.core.poll_command() {
            match command {
                Command::Request { id, request } => {
                    self.requests.insert(request.permission(), id);
                    for response in server::serve(&request, objects) {
                        self.core.handle(self.now, Input::Response { request: id, response });
                    }
                }
                Command::Report(notice) => self.notices.push(notice),
                _ => {}
            }
        }
    }

    fn answer(&mut self, permission: (&str, &str), response: Response) {
        self.play(Input::Response { request: self.requests[&permission], response });
    }

    fn land_the_scale_down(&mut self) {
        let scale = serde_json::from_value(json!({"metadata": {"resourceVersion": "3"}}));
        self.answer(SCALE, Response::Done(Outcome::Applied(scale.ok())));
    }
}

fn objects(kind: Kind) -> Vec<Value> {
    let mut function = server::function("f");
    function["spec"]["podspec"].take();
    let metadata =
        json!({"namespace": "default", "name": "container-f-default-u", "resourceVersion": "1"});
    match kind {
        Kind::Function => vec![function],
        Kind::Deployment => vec![json!({"metadata": metadata, "spec": {"replicas": 1}})],
        _ => Vec::new(),
    }
}

#[test]
fn a_scale_down_is_reported_unless_its_function_has_been_forgotten() {
    let mut stage = Stage::with_a_scale_down_in_flight();
    stage.land_the_scale_down();
    let is_reported = matches!(
        stage.notices[..],
        [Notice::ScaledDown { .. }, Notice::Replicas { replicas: 0, .. }]
    );
    assert!(is_reported, "{:?}", stage.notices);

    let mut stage = Stage::with_a_scale_down_in_flight();
    let function = serde_json::from_value(server::function("f")).unwrap();
    stage.answer(("watch", "functions"), Response::Deleted(function));
    stage.land_the_scale_down();
    assert!(matches!(stage.notices[..], [Notice::Forgot { .. }]), "{:?}", stage.notices);
}
