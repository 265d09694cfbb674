//! `/v1/leases`, and the same operations in openYuanrong's form under `/v1/call`.

use ebb_core::{Answer, LeaseOperation, LeaseReport, Reason};
use http::request::Parts;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json_reply;
use crate::http::Guard;
use crate::http::reply::{Refusal, Reply};

const SUCCESS: u32 = 6030;
const FAILURE: u32 = 6031;

/// What a request to `/v1/leases/{id}` asks for.
pub(super) fn operation(head: &Parts, body: &[u8]) -> Result<LeaseOperation, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Terms {
        ttl_seconds: Option<u64>,
    }
    match (&head.method, head.uri.query().unwrap_or_default()) {
        (&Method::GET | &Method::HEAD, "") => Ok(LeaseOperation::Get),
        (&Method::PUT, "") if body.trim_ascii().is_empty() => Ok(LeaseOperation::Hold(None)),
        (&Method::PUT, "") => match serde_json::from_slice(body) {
            Ok(Terms { ttl_seconds }) => Ok(LeaseOperation::Hold(ttl_seconds)),
            Err(_) => Err(Refusal::bad_request(
                r#"the body must be empty, or like {"ttlSeconds": 30} with a whole number above 0"#,
            )),
        },
        (&Method::DELETE, "") => Ok(LeaseOperation::End),
        (&Method::DELETE, "ifUnknown=true") => Ok(LeaseOperation::EndIfUnknown),
        (_, "") => Err(Refusal::wrong_method("GET, PUT, DELETE")),
        _ => Err(Refusal::bad_request("the only parameter is ifUnknown=true, on DELETE")),
    }
}

pub(super) fn respond(
    answer: Answer,
    operation: Option<LeaseOperation>,
    guard: &Guard,
) -> Result<Reply, Refusal> {
    Ok(match answer {
        Answer::Lease(lease) => {
            let mut body = describe(&lease);
            // A renewal by PUT gets it too, since it may be the retry of a creation.
            if let Some(token) = guard
                .lease_token(&lease.id, lease.nonce)
                .filter(|_| matches!(operation, Some(LeaseOperation::Hold(_))))
            {
                body["token"] = token.into();
            }
            json_reply(if lease.created { StatusCode::CREATED } else { StatusCode::OK }, &body)
        }
        Answer::Leases { items, next } => json_reply(
            StatusCode::OK,
            &json!({"items": Value::from_iter(items.iter().map(describe)), "continue": next}),
        ),
        Answer::Done => json_reply(StatusCode::ACCEPTED, &json!({})),
        other => return Err(other.into()),
    })
}

fn describe(lease: &LeaseReport) -> Value {
    json!({"id": lease.id, "ttlSeconds": lease.ttl_seconds, "remainingSeconds": lease.remaining_seconds})
}

/// The operation behind one of openYuanrong's names, or the reply that refuses the call.
pub(super) fn upstream_operation(
    name: &str,
    data: Vec<u8>,
) -> Result<(LeaseOperation, String), Value> {
    let operation = match name {
        "NewLease" => LeaseOperation::HoldAnyId,
        "KeepAlive" => LeaseOperation::Renew,
        "DelLease" => LeaseOperation::End,
        _ => return Err(coded(FAILURE, "operation not supported")),
    };
    Ok((
        operation,
        String::from_utf8(data).map_err(|_| coded(FAILURE, "the client id is not UTF-8"))?,
    ))
}

pub(super) fn upstream_reply(
    answer: Answer,
    operation: LeaseOperation,
    id: &str,
) -> Result<Value, Refusal> {
    Ok(match &answer {
        Answer::Lease(_) if operation == LeaseOperation::Renew => {
            coded(SUCCESS, "Succeed to renew lease")
        }
        Answer::Lease(lease) => {
            coded(SUCCESS, if lease.created { "Succeed to create lease" } else { "lease existed" })
        }
        Answer::Done => coded(SUCCESS, "Succeed to delete lease"),
        Answer::Failed(cause) if cause.reason == Reason::NotFound => {
            coded(FAILURE, &format!("{id} remote client id not exist"))
        }
        Answer::Failed(cause) if matches!(cause.reason, Reason::BadCall | Reason::Conflict) => {
            coded(FAILURE, &cause.message)
        }
        _ => return Err(answer.into()),
    })
}

fn coded(code: u32, message: &str) -> Value {
    json!({"code": code, "message": message})
}
