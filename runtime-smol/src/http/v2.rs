//! The protocol that Fission's router speaks to its executor.

use std::rc::Rc;

use ebb_core::api::{Name, ObjectName};
use ebb_core::{Answer, Call, Reason};
use http::StatusCode;
use http::request::Parts;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::reply::{Refusal, Reply, text};
use super::{Guard, StockExecutor};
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

/// What `/v2` is served with.
pub(super) struct Executor<'a> {
    pub(super) driver: &'a Rc<Driver>,
    pub(super) guard: &'a Guard,
    pub(super) stock: Option<&'a StockExecutor>,
}

impl Executor<'_> {
    pub(super) async fn serve(
        &self,
        head: &Parts,
        body: Vec<u8>,
        trace: Option<Name>,
    ) -> Result<Reply, Refusal> {
        match (head.uri.path(), head.method.as_str(), self.stock) {
            (GET_SERVICE, "POST", _) => self.address(head, body, trace).await,
            (TAP_SERVICES, "POST", _) => self.tap(head, &body).await,
            (UNTAP_SERVICE | ENSURE_CAPACITY, "POST", Some(stock))
            | (DEBUG_INFO, "GET", Some(stock)) => stock.forward(head, body).await,
            (TAP_SERVICE, "POST", _) | (DEBUG_INFO, "GET", _) => Ok(text(StatusCode::OK, "")),
            (UNTAP_SERVICE, "POST", _) => {
                Err(Refusal::bad_request("only poolmgr functions are untapped, and ebb runs none"))
            }
            // On a 404 the router falls back to asking for an address.
            (ENSURE_CAPACITY, "POST", _) => {
                Err(Refusal::new(StatusCode::NOT_FOUND, "ebb runs no poolmgr functions"))
            }
            (DEBUG_INFO, ..) => Err(Refusal::wrong_method("GET")),
            (path, ..) if ROUTES.contains(&path) => Err(Refusal::wrong_method("POST")),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "no such route")),
        }
    }

    async fn address(
        &self,
        head: &Parts,
        body: Vec<u8>,
        trace: Option<Name>,
    ) -> Result<Reply, Refusal> {
        let Function { metadata, spec } = decode(&body)?;
        if spec.is_some_and(|spec| {
            spec.invoke_strategy.execution_strategy.executor_type != "container"
        }) {
            return self.stock.ok_or_else(other_executor)?.forward(head, body).await;
        }
        // The caller may wait for long.
        drop(body);
        match self.driver.call(address_call(metadata, trace)?).await {
            Answer::Address(address) => Ok(text(StatusCode::OK, address.to_string())),
            other => Err(other.into()),
        }
    }

    /// Neither executor's part of a batch waits for the other's.
    async fn tap(&self, head: &Parts, body: &[u8]) -> Result<Reply, Refusal> {
        let (mut ours, mut others) = (Vec::new(), Vec::new());
        for item in decode::<Option<Vec<&RawValue>>>(body)?.into_iter().flatten() {
            match decode::<Tap>(item.get().as_bytes())? {
                Tap { executor_type, url } if executor_type == "container" => ours.push(url),
                _ => others.push(item),
            }
        }
        let passed_on = async {
            if others.is_empty() {
                return Ok(text(StatusCode::OK, ""));
            }
            let (mut head, body) =
                (head.clone(), serde_json::to_vec(&others).expect("it was JSON"));
            self.guard.sign(&mut head, &body);
            self.stock.ok_or_else(other_executor)?.forward(&head, body).await
        };
        if ours.is_empty() {
            return passed_on.await;
        }
        match smol::future::zip(self.driver.call(Call::Tap(ours)), passed_on).await {
            (Answer::Done, theirs) => theirs,
            // The router tries again only after a 5xx, so an unknown address must not hide one.
            (Answer::Failed(cause), theirs)
                if cause.reason == Reason::NotFound
                    && !theirs.as_ref().is_ok_and(|it| it.status().is_success()) =>
            {
                theirs
            }
            (failure, _) => Err(failure.into()),
        }
    }
}

fn address_call(metadata: Metadata, trace: Option<Name>) -> Result<Call, Refusal> {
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
        "ebb runs only functions of executor type `container`; see --forward-to",
    )
}

fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| {
        // serde quotes a value of the wrong type, and this message is logged.
        let message = error.to_string();
        let message = message
            .rsplit_once(", expected ")
            .map_or(message.clone(), |(_, rest)| format!("expected {rest}"));
        Refusal::bad_request(format!("the body is not the JSON that this route takes: {message}"))
    })
}
