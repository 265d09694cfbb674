//! Serves ebb's own API at `/v1`, Fission's executor protocol at `/v2`, the health checks and the metrics.

mod admission;
mod body;
mod connection;
mod fission_executor;
mod guard;
mod peer;
mod reply;
mod routes;
mod scrape;
mod signature;
mod v1;
mod v2;

pub(crate) use connection::{API_HEAD_TIMEOUT, SCRAPE_HEAD_TIMEOUT, converse};
pub(crate) use fission_executor::FissionExecutor;
pub(crate) use guard::Guard;
pub(crate) use routes::Routes;
pub(crate) use scrape::scrape;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_stranger_sends_is_refused_and_is_safe_to_log() {
        let guard = Guard::new(&[b"secret"], Some(b"token"), true, false);
        let traces = crate::net::random_requests::heads().filter_map(|mut head| {
            // Without a fresh time, a signature is never looked at.
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
            head.headers.entry("x-fission-auth-timestamp").or_insert(now.into());
            let route = v1::Route::of(&head.uri);
            let lease = route.as_ref().and_then(|route| route.own_lease(&head.method));
            assert!(guard.admit_v1(&head, lease).is_err(), "{head:?}");
            assert!(guard.admit_v2(&head).and_then(|claim| guard.verify(claim, b"")).is_err());
            crate::net::headers::trace_id(&head.headers)
        });
        let traces = traces.inspect(|id| assert!(id.bytes().all(|byte| byte.is_ascii_graphic())));
        assert!(traces.count() > 100);
    }
}
