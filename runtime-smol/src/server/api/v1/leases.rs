//! Serves `/v1/leases`, where clients create, renew and end their leases.

use ebb_core::{Answer, LeaseOperation, LeaseReport};
use http::request::Parts;
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::json_reply;
use crate::server::api::Guard;
use crate::server::api::reply::{Refusal, Reply};

/// What a request to `/v1/leases/{id}` asks for.
pub(super) fn operation(head: &Parts, body: &[u8]) -> Result<LeaseOperation, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Terms {
        ttl_seconds: Option<u64>,
    }
    let mut parameters = Vec::from_iter(head.uri.query().unwrap_or_default().split('&'));
    if head.uri.path().ends_with("/-") {
        parameters.retain(|parameter| !parameter.starts_with("id="));
    }
    match (&head.method, &*parameters.join("&")) {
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
            // A renewal by PUT gets it too, since it may be the retry of a creation.
            let token = matches!(operation, Some(LeaseOperation::Hold(_)))
                .then(|| guard.lease_token(&lease.id, lease.nonce));
            let body = Described { token: token.flatten(), ..describe(&lease) };
            json_reply(if lease.created { StatusCode::CREATED } else { StatusCode::OK }, &body)
        }
        Answer::Leases { items, next } => json_reply(
            StatusCode::OK,
            &json!({"items": Vec::from_iter(items.iter().map(describe)), "continue": next}),
        ),
        Answer::Done => json_reply(StatusCode::ACCEPTED, &json!({})),
        other => return Err(other.into()),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Described<'a> {
    id: &'a str,
    remaining_seconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    ttl_seconds: u64,
}

fn describe(lease: &LeaseReport) -> Described<'_> {
    let LeaseReport { ref id, remaining_seconds, ttl_seconds, .. } = *lease;
    Described { id, remaining_seconds, token: None, ttl_seconds }
}
