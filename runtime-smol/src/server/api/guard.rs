//! Authenticates the callers of `/v1` and `/v2`.

use std::net::IpAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::reply::Refusal;
use super::signature::{Claim, Key};
use crate::net::headers::{PROXIED_AUTHORIZATION, bearer_token};
use crate::status_page;

const V1_CLOSED: &str = "/v1 is closed: off loopback it needs EBB_API_TOKEN to be set";
const V2_CLOSED: &str =
    "/v2 is closed: off loopback it needs FISSION_INTERNAL_AUTH_SECRET or --executorPort";

pub(crate) struct Guard {
    keys: Vec<Key>,
    /// A digest, so that comparing takes the same time whatever the length.
    token: Option<[u8; 32]>,
    loopback: bool,
    /// Fission's executor serves unsigned requests from anywhere if it has no secret.
    like_fission: bool,
}

impl Guard {
    pub(crate) fn new(
        secrets: &[&[u8]],
        token: Option<&[u8]>,
        loopback: bool,
        like_fission: bool,
    ) -> Self {
        let keys = secrets.iter().map(|secret| Key::derive(secret)).collect();
        Self {
            keys,
            token: token.map(|token| Sha256::digest(token).into()),
            loopback,
            like_fission,
        }
    }

    pub(crate) fn warn_of_closed_routes(&self) {
        if !self.loopback && self.token.is_none() {
            tracing::info!("{V1_CLOSED}");
        }
        if !self.loopback && self.keys.is_empty() && !self.like_fission {
            tracing::warn!("{V2_CLOSED}");
        } else if !self.loopback && self.keys.is_empty() {
            tracing::warn!(
                "/v2 takes unsigned calls from anyone, since FISSION_INTERNAL_AUTH_SECRET is not set"
            );
        }
    }

    /// The token of `lease` is enough, if one is named. Its nonce is then returned.
    pub(super) fn admit_v1(
        &self,
        head: &Parts,
        lease: Option<&str>,
    ) -> Result<Option<u64>, Refusal> {
        let Some(token) = &self.token else {
            return self.admit_local(head, V1_CLOSED).map(|()| None);
        };
        let credentials =
            head.headers.get(PROXIED_AUTHORIZATION).or(head.headers.get(AUTHORIZATION));
        let Some(given) = credentials.and_then(bearer_token) else {
            return Err(Refusal::wrong_token(
                "send `Authorization: Bearer` with the value of EBB_API_TOKEN",
            ));
        };
        if Sha256::digest(given)[..].ct_eq(token).into() {
            return Ok(None);
        }
        let nonce =
            str::from_utf8(given).ok().and_then(|given| given.split_once('.')?.0.parse().ok());
        let genuine = |&nonce: &u64| {
            lease
                .and_then(|id| self.lease_token(id, nonce))
                .is_some_and(|own| own.as_bytes().ct_eq(given).into())
        };
        nonce.filter(genuine).map(Some).ok_or_else(|| Refusal::wrong_token("the token is wrong"))
    }

    /// A token for one lease alone. It is derived, so it is stored nowhere.
    pub(super) fn lease_token(&self, id: &str, nonce: u64) -> Option<String> {
        let key = Hmac::<Sha256>::new_from_slice(self.token.as_ref()?)
            .expect("HMAC takes a key of any length");
        Some(format!(
            "{nonce}.{}",
            hex::encode(key.chain_update(format!("lease {nonce} {id}")).finalize().into_bytes())
        ))
    }

    /// Checks what can be checked before the body. A claim must then be passed to [`Self::verify`].
    pub(super) fn admit_v2<'a>(&self, head: &'a Parts) -> Result<Option<Claim<'a>>, Refusal> {
        if self.keys.is_empty() {
            return if self.like_fission {
                Ok(None)
            } else {
                self.admit_local(head, V2_CLOSED).map(|()| None)
            };
        }
        Claim::read(head, unix_seconds()).map(Some).map_err(unsigned)
    }

    pub(super) fn verify(&self, claim: Option<Claim<'_>>, body: &[u8]) -> Result<(), Refusal> {
        claim.map_or(Ok(()), |claim| claim.verify(&self.keys, body).map_err(unsigned))
    }

    /// Signs a changed body, as the router would have.
    pub(super) fn sign(&self, head: &mut Parts, body: &[u8]) {
        if let Some(key) = self.keys.first() {
            key.sign(head, body, unix_seconds());
        }
    }

    /// Loopback keeps other machines out, but not a web page that is open on this one.
    fn admit_local(&self, head: &Parts, closed: &str) -> Result<(), Refusal> {
        let forbidden = |detail| Err(Refusal::new(StatusCode::FORBIDDEN, detail));
        let is_reload = |site| site == "same-origin" && head.uri.path() == status_page::PATH;
        let site = head.headers.get("sec-fetch-site");
        let fetched_by_page = site.is_some_and(|site| site != "none" && !is_reload(site));
        if !self.loopback {
            forbidden(closed)
        } else if head.headers.contains_key(ORIGIN) || fetched_by_page {
            forbidden("without credentials, requests from web pages are refused")
        } else if head.headers.get(HOST).is_some_and(|host| !is_local(host.as_bytes())) {
            // Any other name could be a page's own, pointed at loopback.
            forbidden("without credentials, the host must be localhost or a loopback address")
        } else {
            Ok(())
        }
    }
}

fn is_local(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn unix_seconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
}

fn unsigned(why: &str) -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statuses(guard: &Guard, headers: &[(&str, &str)]) -> (u16, u16) {
        let request = headers
            .iter()
            .fold(http::Request::builder(), |request, &(name, value)| request.header(name, value));
        let head = request.body(()).unwrap().into_parts().0;
        let status =
            |refusal: Option<Refusal>| refusal.map_or(200, |refusal| refusal.status.as_u16());
        (status(guard.admit_v1(&head, None).err()), status(guard.admit_v2(&head).err()))
    }

    #[test]
    fn without_credentials_only_local_programs_are_served() {
        let guard = Guard::new(&[], None, true, false);
        for host in ["localhost:8888", "127.0.0.1:8888", "[::1]:8888"] {
            assert_eq!(statuses(&guard, &[("host", host)]), (200, 200));
        }
        for header in [
            ("origin", "http://page.example"),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-origin"),
            ("host", "page.example:8888"),
        ] {
            assert_eq!(statuses(&guard, &[header]), (403, 403), "{header:?}");
        }
    }

    #[test]
    fn off_loopback_only_the_executor_port_opens_v2_to_all() {
        assert_eq!(statuses(&Guard::new(&[], None, false, false), &[]), (403, 403));
        assert_eq!(statuses(&Guard::new(&[], None, false, true), &[]), (403, 200));
        assert_eq!(statuses(&Guard::new(&[b"secret"], None, false, true), &[]), (403, 401));
    }

    #[test]
    fn a_token_is_required_even_on_loopback() {
        let guard = Guard::new(&[], Some(b"token"), true, false);
        for (value, status) in [
            ("Bearer token", 200),
            ("bearer  token", 200),
            ("Bearer tok", 401),
            ("Basic token", 401),
            ("", 401),
        ] {
            assert_eq!(statuses(&guard, &[("authorization", value)]).0, status, "{value}");
        }
    }
}
