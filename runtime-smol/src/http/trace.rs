use ebb_core::api::Name;
use http::HeaderMap;

const TRACE_ID_BYTES_MAX: usize = 128;

/// The caller's trace id, if it sent one that is safe to log.
pub(crate) fn trace_id(headers: &HeaderMap) -> Option<Name> {
    let header = |name| headers.get(name)?.to_str().ok();
    let w3c = header("traceparent").and_then(|parent| parent.split('-').nth(1));
    let id = w3c.or_else(|| {
        ["x-fission-request-id", "x-request-id", "x-trace-id", "traceid"]
            .into_iter()
            .find_map(header)
    })?;
    let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    (plain && (1..=TRACE_ID_BYTES_MAX).contains(&id.len())).then(|| id.into())
}
