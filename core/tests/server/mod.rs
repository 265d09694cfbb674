//! As little of an API server as lets a core start.

use ebb_core::api::{Kind, Request, Response, Verb};
use serde_json::{Value, json};

/// Tells its release, lists the `objects` of a kind, and opens watches. It leaves the rest unanswered.
pub(crate) fn serve(request: &Request, objects: impl FnOnce(Kind) -> Vec<Value>) -> Vec<Response> {
    let body = match request.verb {
        Verb::Release => json!({"gitVersion": "v1.34.3"}),
        Verb::List { .. } => {
            json!({"metadata": {"resourceVersion": "1"}, "items": objects(request.kind)})
        }
        Verb::Watch { .. } => return vec![Response::Watching],
        _ => return Vec::new(),
    };
    request.decode(200, body.to_string().as_bytes())
}

pub(crate) fn function(name: &str) -> Value {
    json!({
        "metadata": {"namespace": "default", "name": name, "uid": "u", "resourceVersion": "1", "annotations": {"ebb/expose": "true"}},
        "spec": {"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": "container"}}, "podspec": {"containers": [{"image": "app", "ports": [{"containerPort": 80}]}]}},
    })
}
