//! Reads the API server's error responses, and sorts them by what ebb should do next.

use serde::{Deserialize, Serialize};

use super::Outcome;

/// A request that certainly had no effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejection {
    /// What kind of rejection it is.
    pub refusal: Refusal,
    /// The server's words, less any value that they quote.
    pub message: String,
}

/// The kinds of [`Rejection`] that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Refusal {
    /// No connection was made, so nothing was sent.
    Unreachable,
    /// The credentials are not accepted.
    Unauthorized,
    /// RBAC does not allow it.
    Forbidden,
    /// A quota, an admission policy or the state of the namespace does not allow it for now.
    Denied,
    /// The object is ill-formed, and would be again.
    Invalid,
    /// The object does not exist.
    NotFound,
    /// The server does not know the kind, as when a CRD is missing.
    NoSuchResource,
    /// A precondition failed, or the name is taken.
    Conflict,
    /// The version or page asked for is too old.
    Expired,
    /// The server asks for a pause of this many seconds.
    Throttled(u32),
}

impl Refusal {
    /// The longest pause that is honoured. The API server's flow control asks for up to 32 s.
    pub(crate) const PAUSE_MAX: std::time::Duration = std::time::Duration::from_secs(60);
}

impl Rejection {
    /// Puts a rejection together.
    pub fn new(refusal: Refusal, message: &str) -> Self {
        Self { refusal, message: without_values(message) }
    }
}

/// The body of an error response.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    kind: String,
    retry_after_seconds: u32,
}

impl Status {
    pub(super) fn decode(http_status: u16, body: &[u8]) -> Self {
        let mut status: Self = serde_json::from_slice(body).unwrap_or_default();
        if status.code == 0 {
            status.code = http_status;
        }
        if status.message.is_empty() {
            status.message = format!("HTTP status {}", status.code);
        }
        status
    }

    pub(super) fn into_outcome(self) -> Outcome {
        let Self { code, message, details } = self;
        let message = without_values(&message);
        let refusal = match code {
            401 => Refusal::Unauthorized,
            403 if message.contains(" cannot ") && message.contains("User ") => Refusal::Forbidden,
            // Admission webhooks and policies pick their own code, but not this wording.
            400..500 if message.contains(" denied ") => Refusal::Denied,
            404 if details.kind == "namespaces" => Refusal::Denied,
            // A 404 that names no object says nothing about the object.
            404 if details.name.is_empty() => Refusal::NoSuchResource,
            404 => Refusal::NotFound,
            409 => Refusal::Conflict,
            410 => Refusal::Expired,
            429 => Refusal::Throttled(details.retry_after_seconds.max(1)),
            400 | 413 | 422 => Refusal::Invalid,
            400..500 if code != 408 => Refusal::Denied,
            _ => return Outcome::Unknown(message),
        };
        // This prefix speaks of the patch, which the user has never seen.
        let message =
            message.strip_prefix(r#" "" is invalid: patch: is invalid: "#).unwrap_or(&message);
        Outcome::Rejected(Rejection::new(refusal, message))
    }
}

/// Cuts the values out of a validation message. For a patch, the value is the whole object,
/// environment included.
fn without_values(message: &str) -> String {
    const MARK: &str = "Invalid value: ";
    let mut kept = String::new();
    let mut rest = message;
    while let Some((before, after)) = rest.split_once(MARK) {
        kept.push_str(before);
        kept.push_str("is invalid: ");
        rest = after_value(after);
    }
    kept.push_str(rest);
    kept.replace(char::is_control, " ")
}

/// What follows the first `: ` that is outside all quotes and brackets.
fn after_value(text: &str) -> &str {
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut escaped = false;
    for (at, character) in text.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 && text[at..].starts_with(": ") => return &text[at + 2..],
            _ => {}
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: u16, body: &str) -> Option<Refusal> {
        match Status::decode(code, body.as_bytes()).into_outcome() {
            Outcome::Rejected(rejection) => Some(rejection.refusal),
            _ => None,
        }
    }

    #[test]
    fn a_missing_crd_is_not_a_missing_object() {
        assert_eq!(refusal(404, "404 page not found"), Some(Refusal::NoSuchResource));
        assert_eq!(refusal(404, r#"{"code":404,"details":{}}"#), Some(Refusal::NoSuchResource));
        assert_eq!(refusal(404, r#"{"code":404,"details":{"name":"f"}}"#), Some(Refusal::NotFound));
    }

    #[test]
    fn a_server_error_leaves_the_outcome_unknown() {
        for code in [302, 408, 500, 502, 503, 504] {
            assert_eq!(refusal(code, ""), None, "{code}");
        }
    }

    #[test]
    fn a_webhook_that_says_400_is_tried_again() {
        let body = r#"{"message":"admission webhook \"x\" denied the request: no"}"#;
        assert_eq!(refusal(400, body), Some(Refusal::Denied));
        assert_eq!(refusal(400, r#"{"message":"strict decoding error"}"#), Some(Refusal::Invalid));
    }

    #[test]
    fn a_users_own_words_do_not_change_the_kind_of_refusal() {
        let body = r#"{"message":"patch: Invalid value: \"access denied here\": unknown field"}"#;
        assert_eq!(refusal(422, body), Some(Refusal::Invalid));
    }

    #[test]
    fn quoted_values_are_cut_from_messages() {
        let message = r#"[patch: Invalid value: "{\"env\": \"x: MARKER\"}": unknown field "imag", b: Invalid value: {"A": "MARKER"}: no]"#;
        assert_eq!(
            without_values(message),
            r#"[patch: is invalid: unknown field "imag", b: is invalid: no]"#
        );
    }
}
