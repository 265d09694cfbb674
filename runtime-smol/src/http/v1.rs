//! ebb's own API.

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call};
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;

use super::reply::{Refusal, Reply, reply};

const FUNCTIONS: &str = "/v1/functions";
const PAGE_DEFAULT: usize = 500;

/// The pattern that a path matches.
pub(super) fn route(path: &str) -> Option<&'static str> {
    if path == FUNCTIONS {
        Some(FUNCTIONS)
    } else {
        function(path).map(|_| "/v1/functions/{namespace}/{name}")
    }
}

pub(super) fn call(head: &Parts) -> Result<Call, Refusal> {
    let path = head.uri.path();
    if route(path).is_none() {
        Err(Refusal::new(StatusCode::NOT_FOUND, "no such route; try /v1/functions"))
    } else if !matches!(head.method, Method::GET | Method::HEAD) {
        Err(Refusal::wrong_method("GET"))
    } else {
        function(path).map_or_else(
            || list(head.uri.query().unwrap_or_default()),
            |name| Ok(Call::Describe(name)),
        )
    }
}

pub(super) fn respond(answer: Answer) -> Result<Reply, Refusal> {
    let body = match answer {
        Answer::Function(report) => json!(report),
        Answer::Functions(page) => {
            json!({"items": page.items, "continue": page.next.map(|next| next.to_string())})
        }
        other => return Err(other.into()),
    };
    Ok(reply(StatusCode::OK, "application/json", format!("{body}\n")))
}

fn function(path: &str) -> Option<ObjectName> {
    object_name(path.strip_prefix(FUNCTIONS)?.strip_prefix('/')?)
}

fn object_name(text: &str) -> Option<ObjectName> {
    let (namespace, name) =
        text.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains('/'))?;
    Some(ObjectName::new(namespace, name))
}

fn list(query: &str) -> Result<Call, Refusal> {
    let (mut namespace, mut after, mut limit) = (None, None, PAGE_DEFAULT);
    for (key, value) in
        form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty())
    {
        match &*key {
            "namespace" => namespace = Some(value.into()),
            "continue" => {
                after = Some(object_name(&value).ok_or_else(|| {
                    Refusal::bad_request("continue must come from the page before")
                })?)
            }
            "limit" => {
                limit = value
                    .parse()
                    .map_err(|_| Refusal::bad_request("limit must be a whole number"))?
            }
            _ => {
                return Err(Refusal::bad_request(
                    "the parameters are namespace, limit and continue",
                ));
            }
        }
    }
    Ok(Call::List { namespace, after, limit })
}
