//! Inputs that no real API server gives, which fuzzing has found to matter.

mod server;

use std::time::Duration;

use ebb_core::api::{Kind, Request, RequestId, Response, Verb};
use ebb_core::{Command, Config, Core, Input, Time};
use serde_json::{Value, json};

/// A cluster of one Function, in which only writes of its Service are answered.
struct Stage {
    core: Core,
    now: Time,
    deployments: RequestId,
    refuses: bool,
}

impl Stage {
    /// Its Deployment selects the app `a`.
    fn new() -> Self {
        let core = Core::new(Time::ZERO, Config::default());
        let mut stage = Self { core, now: Time::ZERO, deployments: RequestId(0), refuses: false };
        assert_eq!(stage.play(Input::Timeout), [json!({"app": "a"})]);
        stage
    }

    /// Returns the selectors that were written to the Service.
    fn play(&mut self, input: Input) -> Vec<Value> {
        self.now = self.now + Duration::from_millis(200);
        self.core.handle(self.now, input);
        let mut selectors = Vec::new();
        while let Some(command) = self.core.poll_command() {
            let Command::Request { id, request } = command else { continue };
            if request.kind == Kind::Deployment && matches!(request.verb, Verb::Watch { .. }) {
                self.deployments = id;
            }
            for response in self.serve(&request, &mut selectors) {
                self.core.handle(self.now, Input::Response { request: id, response });
            }
        }
        selectors
    }

    fn serve(&self, request: &Request, selectors: &mut Vec<Value>) -> Vec<Response> {
        match (&request.verb, request.kind) {
            (Verb::Create { object: body } | Verb::Patch { patch: body, .. }, Kind::Service) => {
                selectors.push(body["spec"]["selector"].clone());
                let mut stored = body.clone();
                stored["metadata"]["resourceVersion"] = "2".into();
                let (status, body) = if self.refuses { (403, json!({})) } else { (200, stored) };
                request.decode(status, body.to_string().as_bytes())
            }
            _ => server::serve(request, |kind| match kind {
                Kind::Function => vec![server::function("f")],
                Kind::Deployment => vec![deployment(1, &of_app("a"))],
                _ => Vec::new(),
            }),
        }
    }

    fn select(&mut self, version: u64, selector: &Value) -> Vec<Value> {
        let object =
            serde_json::from_value(deployment(version, selector)).expect("it is an object");
        self.play(Input::Response {
            request: self.deployments,
            response: Response::Present(object),
        })
    }
}

fn deployment(version: u64, selector: &Value) -> Value {
    json!({
        "metadata": {"namespace": "default", "name": "container-f-default-u", "uid": "d", "resourceVersion": version.to_string()},
        "spec": {"selector": selector},
    })
}

fn of_app(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

#[test]
fn a_service_follows_a_selector_that_changes_and_changes_back() {
    let mut stage = Stage { refuses: true, ..Stage::new() };
    assert_eq!(stage.select(3, &of_app("b")), [json!({"app": "b"})]);
    // The retry of that write is due, and has nothing left to change.
    assert!(stage.select(4, &of_app("a")).is_empty());
}

#[test]
fn a_service_selects_the_functions_own_labels_if_its_deployments_selector_is_nonsense() {
    for selector in [json!(1), json!([]), json!({"matchLabels": "a"})] {
        let mut stage = Stage { refuses: true, ..Stage::new() };
        assert_eq!(stage.select(3, &selector)[0]["functionUid"], "u", "{selector}");
    }
}
