//! Serves `/v1/functions`, which lists, describes and wakes functions.

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call, FunctionReport};
use http::StatusCode;
use serde_json::json;

use super::{Paging, json_reply};
use crate::server::api::reply::{Refusal, Reply};
use crate::server::gateway::Addressing;

pub(super) fn list(query: &str) -> Result<Call, Refusal> {
    let paging = Paging::read(query)?;
    Ok(Call::List {
        after: paging.after_object()?,
        namespace: paging.namespace,
        limit: paging.limit,
    })
}

pub(super) fn respond(answer: Answer, addressing: Option<&Addressing>) -> Result<Reply, Refusal> {
    let describe = |report: &FunctionReport| {
        let mut body = json!(report);
        let function = ObjectName::new(report.namespace.clone(), report.name.clone());
        body["url"] = match addressing {
            Some(addressing) if report.exposed => addressing.url_of(&function).into(),
            _ => serde_json::Value::Null,
        };
        body
    };
    let body = match answer {
        Answer::Function(report) => describe(&report),
        Answer::Functions(page) => {
            let items: Vec<_> = page.items.iter().map(describe).collect();
            json!({"items": items, "continue": page.next.map(|next| next.to_string())})
        }
        other => return Err(other.into()),
    };
    Ok(json_reply(StatusCode::OK, &body))
}
