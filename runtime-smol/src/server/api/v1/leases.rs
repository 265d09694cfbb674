//! Serves `/v1/leases`, where clients create, renew and end their leases.

use ebb_core::{Answer, LeaseOperation, LeaseOptions, LeaseReport};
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
        keep_seconds: Option<u32>,
        renew_on_use: Option<bool>,
    }
    let mut parameters = Vec::from_iter(head.uri.query().unwrap_or_default().split('&'));
    if head.uri.path().ends_with("/-") {
        parameters.retain(|parameter| !parameter.starts_with("id="));
    }
    match (&head.method, &*parameters.join("&")) {
        (&Method::GET | &Method::HEAD, "") => Ok(LeaseOperation::Get),
        (&Method::PUT, "") if body.trim_ascii().is_empty() => Ok(LeaseOperation::Hold(None)),
        (&Method::PUT, "") => match serde_json::from_slice(body) {
            Ok(Terms { ttl_seconds, keep_seconds: None, renew_on_use: None }) => {
                Ok(LeaseOperation::Hold(ttl_seconds))
            }
            Ok(Terms { ttl_seconds, keep_seconds, renew_on_use }) => {
                let mut options = LeaseOptions::default();
                options.keep_seconds = keep_seconds.unwrap_or_default();
                options.renew_on_use = renew_on_use.unwrap_or_default();
                Ok(LeaseOperation::HoldWith(ttl_seconds, options))
            }
            Err(_) => Err(Refusal::bad_request(
                r#"the body must be empty, or like {"ttlSeconds": 30} with a whole number above 0; it may also have keepSeconds and renewOnUse"#,
            )),
        },
        (&Method::DELETE, "") => Ok(LeaseOperation::End),
        (&Method::DELETE, "ifUnknown=true") => Ok(LeaseOperation::EndIfUnknown),
        (&Method::DELETE, "now=true") => Ok(LeaseOperation::EndNow),
        (_, "") => Err(Refusal::wrong_method("GET, PUT, DELETE")),
        _ => {
            Err(Refusal::bad_request("the only parameter is ifUnknown=true or now=true, on DELETE"))
        }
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
            let token =
                matches!(operation, Some(LeaseOperation::Hold(_) | LeaseOperation::HoldWith(..)))
                    .then(|| guard.lease_token(&lease.id, lease.nonce));
            let body = Described { token: token.flatten(), ..describe(&lease) };
            json_reply(if lease.created { StatusCode::CREATED } else { StatusCode::OK }, &body)
        }
        Answer::Leases { items, next } => json_reply(
            StatusCode::OK,
            &json!({"items": Vec::from_iter(items.iter().map(describe)), "continue": next}),
        ),
        Answer::Holdings(report) => {
            let mut body = json!(report);
            body["lease"] = json!(report.lease.as_ref().map(describe));
            json_reply(StatusCode::OK, &body)
        }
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
    #[serde(flatten)]
    options: LeaseOptions,
}

fn describe(lease: &LeaseReport) -> Described<'_> {
    let LeaseReport { ref id, remaining_seconds, ttl_seconds, options, .. } = *lease;
    Described { id, remaining_seconds, token: None, ttl_seconds, options }
}
