//! Inputs that no real API server gives, which fuzzing has found to matter.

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
        let (status, body) = match (&request.verb, request.kind) {
            (Verb::Release, _) => (200, json!({"gitVersion": "v1.34.3"})),
            (Verb::Watch { .. }, _) => return vec![Response::Watching],
            (Verb::List { .. }, kind) => {
                let items = match kind {
                    Kind::Function => vec![function()],
                    Kind::Deployment => vec![deployment(1, "a")],
                    _ => Vec::new(),
                };
                (200, json!({"metadata": {"resourceVersion": "1"}, "items": items}))
            }
            (Verb::Create { object: body } | Verb::Patch { patch: body, .. }, Kind::Service) => {
                selectors.push(body["spec"]["selector"]["app"].clone());
                let mut stored = body.clone();
                stored["metadata"]["resourceVersion"] = "2".into();
                if self.refuses { (403, json!({})) } else { (200, stored) }
            }
            _ => return Vec::new(),
        };
        request.decode(status, body.to_string().as_bytes())
    }

    fn select(&mut self, version: u64, app: &str) -> Vec<Value> {
        let object = serde_json::from_value(deployment(version, app)).expect("it is an object");
        self.play(Input::Response {
            request: self.deployments,
            response: Response::Present(object),
        })
    }
}

fn function() -> Value {
    json!({
        "metadata": {"namespace": "default", "name": "f", "uid": "u", "resourceVersion": "1"},
        "spec": {"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": "container"}}, "podspec": {"containers": [{"image": "app", "ports": [{"containerPort": 80}]}]}},
    })
}

fn deployment(version: u64, app: &str) -> Value {
    json!({
        "metadata": {"namespace": "default", "name": "container-f-default-u", "uid": "d", "resourceVersion": version.to_string()},
        "spec": {"selector": {"matchLabels": {"app": app}}},
    })
}

#[test]
fn a_service_follows_a_selector_that_changes_and_changes_back() {
    let core = Core::new(Time::ZERO, Config::default());
    let mut stage = Stage { core, now: Time::ZERO, deployments: RequestId(0), refuses: false };
    assert_eq!(stage.play(Input::Timeout), ["a"]);
    stage.refuses = true;
    assert_eq!(stage.select(3, "b"), ["b"]);
    // The retry of that write is due, and has nothing left to change.
    assert!(stage.select(4, "a").is_empty());
}
