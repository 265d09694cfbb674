//! The protocol that Fission's router speaks to its executor.

use std::rc::Rc;

use ebb_core::api::{Name, ObjectName};
use ebb_core::{Answer, Call};
use http::StatusCode;
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::reply::{Refusal, Reply, text};
use crate::driver::Driver;

pub(super) const GET_SERVICE: &str = "/v2/getServiceForFunction";
const TAP_SERVICES: &str = "/v2/tapServices";
const TAP_SERVICE: &str = "/v2/tapService";
const UNTAP_SERVICE: &str = "/v2/unTapService";
const ENSURE_CAPACITY: &str = "/v2/ensureCapacity";
const DEBUG_INFO: &str = "/v2/debugInfo";
pub(super) const ROUTES: [&str; 6] =
    [GET_SERVICE, TAP_SERVICES, TAP_SERVICE, UNTAP_SERVICE, ENSURE_CAPACITY, DEBUG_INFO];

/// The router's copy of a Function. It may be stale, so it serves only to say which one is meant.
#[derive(Deserialize)]
#[serde(expecting = "a Function")]
struct Function {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(expecting = "a name and a namespace")]
struct Metadata {
    name: Name,
    namespace: Option<Name>,
    uid: Option<Name>,
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "fission.io/function-version")]
    version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Spec {
    invoke_strategy: InvokeStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct InvokeStrategy {
    execution_strategy: ExecutionStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ExecutionStrategy {
    executor_type: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a tap")]
struct Tap {
    #[serde(rename = "FnExecutorType", default)]
    executor_type: String,
    #[serde(rename = "ServiceURL")]
    url: Name,
}

pub(super) async fn serve(
    driver: &Rc<Driver>,
    head: &Parts,
    body: Vec<u8>,
    trace: Option<Name>,
) -> Result<Reply, Refusal> {
    let done = || Ok(text(StatusCode::OK, ""));
    match (head.uri.path(), head.method.as_str()) {
        (GET_SERVICE, "POST") => match driver.call(address_call(decode(body)?, trace)?).await {
            Answer::Address(address) => Ok(text(StatusCode::OK, address.to_string())),
            other => Err(other.into()),
        },
        (TAP_SERVICES, "POST") => {
            let taps = decode::<Option<Vec<Tap>>>(body)?.unwrap_or_default();
            let (ours, others): (Vec<_>, Vec<_>) =
                taps.into_iter().partition(|tap| tap.executor_type == "container");
            match driver.call(Call::Tap(ours.into_iter().map(|tap| tap.url).collect())).await {
                Answer::Done if others.is_empty() => done(),
                Answer::Done => Err(other_executor()),
                other => Err(other.into()),
            }
        }
        (TAP_SERVICE, "POST") | (DEBUG_INFO, "GET") => done(),
        (UNTAP_SERVICE, "POST") => {
            Err(Refusal::bad_request("only poolmgr functions are untapped, and ebb runs none"))
        }
        // On a 404 the router falls back to asking for an address.
        (ENSURE_CAPACITY, "POST") => {
            Err(Refusal::new(StatusCode::NOT_FOUND, "ebb runs no poolmgr functions"))
        }
        (DEBUG_INFO, _) => Err(Refusal::wrong_method("GET")),
        (path, _) if ROUTES.contains(&path) => Err(Refusal::wrong_method("POST")),
        _ => Err(Refusal::new(StatusCode::NOT_FOUND, "no such route")),
    }
}

fn address_call(
    Function { metadata, spec }: Function,
    trace: Option<Name>,
) -> Result<Call, Refusal> {
    if spec.is_some_and(|spec| spec.invoke_strategy.execution_strategy.executor_type != "container")
    {
        return Err(other_executor());
    }
    if metadata.labels.and_then(|labels| labels.version).is_some_and(|version| !version.is_empty())
    {
        return Err(Refusal::new(
            StatusCode::NOT_IMPLEMENTED,
            "ebb does not run function versions; call the live Function",
        ));
    }
    let given = |text: Option<Name>| text.filter(|text| !text.is_empty());
    let namespace = given(metadata.namespace).unwrap_or_else(|| "default".into());
    Ok(Call::Address {
        function: ObjectName::new(namespace, metadata.name),
        uid: given(metadata.uid),
        trace,
    })
}

/// Routers do not retry a 501.
fn other_executor() -> Refusal {
    Refusal::new(
        StatusCode::NOT_IMPLEMENTED,
        "ebb runs only functions of executor type `container`",
    )
}

/// Takes the body, so that it is freed before the caller begins to wait.
fn decode<T: DeserializeOwned>(body: Vec<u8>) -> Result<T, Refusal> {
    serde_json::from_slice(&body).map_err(|error| {
        // serde quotes a value of the wrong type, and this message is logged.
        let message = error.to_string();
        let message = message
            .rsplit_once(", expected ")
            .map_or(message.clone(), |(_, rest)| format!("expected {rest}"));
        Refusal::bad_request(format!("the body is not the JSON that this route takes: {message}"))
    })
}
