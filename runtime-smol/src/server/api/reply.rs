//! Builds the API's responses, and gives each of the core's refusals its status code.

use bytes::Bytes;
use ebb_core::{Answer, Reason};
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::Full;
use serde_json::json;

pub(crate) type Reply = http::Response<Full<Bytes>>;

pub(super) fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}

pub(super) fn text(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    reply(status, "text/plain; charset=utf-8", body)
}

/// A request that is not served, and why.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) detail: String,
    reason: Option<Reason>,
    header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let busy = matches!(status, StatusCode::TOO_MANY_REQUESTS);
        Self {
            status,
            detail: detail.into(),
            reason: None,
            header: busy.then_some((RETRY_AFTER, "1")),
        }
    }

    pub(super) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        Self {
            header: Some((ALLOW, allowed)),
            ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"))
        }
    }

    pub(super) fn wrong_token(detail: &str) -> Self {
        Self {
            header: Some((WWW_AUTHENTICATE, "Bearer")),
            ..Self::new(StatusCode::UNAUTHORIZED, detail)
        }
    }

    /// One line of text, as Fission's executor gives. Its 401 has no body.
    pub(super) fn into_text(self) -> Reply {
        let line = if self.status == StatusCode::UNAUTHORIZED {
            String::new()
        } else {
            format!("{}\n", self.detail)
        };
        with_header(text(self.status, line), self.header)
    }

    /// RFC 9457.
    pub(super) fn into_problem(self) -> Reply {
        let mut problem = json!({"status": self.status.as_u16(), "title": self.status.canonical_reason(), "detail": self.detail});
        if let Some(reason) = self.reason {
            problem["reason"] = json!(reason);
        }
        with_header(
            reply(self.status, "application/problem+json", format!("{problem}\n")),
            self.header,
        )
    }
}

/// Takes any answer but the one that was hoped for.
impl From<Answer> for Refusal {
    fn from(answer: Answer) -> Self {
        let Answer::Failed(cause) = answer else {
            unreachable!("the core answers a call in kind: {answer:?}")
        };
        // Routers retry a 429 or a 5xx for 15 s, so a fault that waiting will not mend is a 400.
        let status = match cause.reason {
            Reason::NotFound => StatusCode::NOT_FOUND,
            Reason::Conflict => StatusCode::CONFLICT,
            Reason::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Reason::Unavailable | Reason::NoLeader => StatusCode::SERVICE_UNAVAILABLE,
            Reason::StartTimedOut => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { reason: Some(cause.reason), ..Self::new(status, cause.to_string()) }
    }
}

fn with_header(mut reply: Reply, header: Option<(HeaderName, &'static str)>) -> Reply {
    reply.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}
