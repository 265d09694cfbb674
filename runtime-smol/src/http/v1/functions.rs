//! `/v1/functions`.

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call};
use http::StatusCode;
use serde_json::json;

use super::{Paging, json_reply};
use crate::http::reply::{Refusal, Reply};

pub(super) fn list(query: &str) -> Result<Call, Refusal> {
    let Paging { namespace, after, limit } = Paging::read(query)?;
    let after = after.map(|after| {
        let (namespace, name) = after
            .split_once('/')
            .ok_or_else(|| Refusal::bad_request("continue must come from the page before"))?;
        Ok::<_, Refusal>(ObjectName::new(namespace, name))
    });
    Ok(Call::List { namespace, after: after.transpose()?, limit })
}

pub(super) fn respond(answer: Answer) -> Result<Reply, Refusal> {
    let body = match answer {
        Answer::Function(report) => json!(report),
        Answer::Functions(page) => {
            json!({"items": page.items, "continue": page.next.map(|next| next.to_string())})
        }
        other => return Err(other.into()),
    };
    Ok(json_reply(StatusCode::OK, &body))
}
