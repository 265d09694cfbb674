//! The signatures that Fission's router puts on its requests.

use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const SIGNATURE: &str = "x-fission-auth-signature";
const TIMESTAMP: &str = "x-fission-auth-timestamp";
const SKEW_SECONDS_MAX: u64 = 60;

#[derive(Clone)]
pub(super) struct Key(Hmac<Sha256>);

impl Key {
    pub(super) fn derive(secret: &[u8]) -> Self {
        let mut key = [0; 32];
        Hkdf::<Sha256>::new(None, secret)
            .expand(b"fission-internal-v1:executor", &mut key)
            .expect("32 bytes is within HKDF's limit");
        Self(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"))
    }

    pub(super) fn sign(&self, head: &mut Parts, body: &[u8], unix_seconds: i64) {
        let signature = self.signature(&signed_text(head, body, unix_seconds));
        head.headers.insert(SIGNATURE, signature.try_into().expect("hex fits in a header"));
        head.headers.insert(TIMESTAMP, unix_seconds.into());
    }

    fn signature(&self, text: &str) -> String {
        hex::encode(self.0.clone().chain_update(text).finalize().into_bytes())
    }
}

/// A request's claim to be signed, whose timestamp has been found fresh.
pub(super) struct Claim<'a> {
    head: &'a Parts,
    timestamp: i64,
    signature: &'a [u8],
}

impl<'a> Claim<'a> {
    /// Needs no body, so that a stranger's is never read.
    pub(super) fn read(head: &'a Parts, unix_seconds: i64) -> Result<Self, &'static str> {
        let header = |name| head.headers.get(name).ok_or("the request is not signed");
        let signature = header(SIGNATURE)?.as_bytes();
        let timestamp =
            header(TIMESTAMP)?.to_str().ok().and_then(|text| text.trim().parse::<i64>().ok());
        match timestamp.ok_or("the signature's timestamp is not a number")? {
            timestamp if timestamp.abs_diff(unix_seconds) <= SKEW_SECONDS_MAX => {
                Ok(Self { head, timestamp, signature })
            }
            _ => Err("the signature's timestamp is more than 60 s from ebb's clock"),
        }
    }

    pub(super) fn verify(&self, keys: &[Key], body: &[u8]) -> Result<(), &'static str> {
        let text = signed_text(self.head, body, self.timestamp);
        let signs = |key: &Key| bool::from(key.signature(&text).as_bytes().ct_eq(self.signature));
        if keys.iter().any(signs) { Ok(()) } else { Err("the signature is wrong") }
    }
}

fn signed_text(head: &Parts, body: &[u8], timestamp: i64) -> String {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let digest = hex::encode(Sha256::digest(body));
    let minute = timestamp - timestamp % 60;
    format!("{}\n{target}\n{digest}\n{minute}", head.method)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VECTORS: [(&str, &str, &str, i64, &str); 3] = [
        (
            "POST",
            "/v2/tapServices",
            "[]",
            1_700_000_000,
            "aab26c4d6ae2722f2bf6cbdf94a8763ed3e2232b29350f9ae7a36a4b58ce70d2",
        ),
        (
            "POST",
            "/v2/getServiceForFunction",
            r#"{"metadata":{"name":"hello"}}"#,
            1_700_000_040,
            "59ff703ee06e472cd28295b4e1d3971bfd9d40a94a303078d761a6240e929085",
        ),
        (
            "GET",
            "/v2/debugInfo?x=1",
            "",
            1_700_000_099,
            "722edc2faec37a86e40fb38c7e787fb48810cc78699cc3b5199f212c64891019",
        ),
    ];

    fn check(
        vector: (&str, &str, &str, i64, &str),
        secrets: &[&str],
        now: i64,
    ) -> Result<(), &'static str> {
        let (method, target, body, timestamp, signature) = vector;
        let request = (http::Request::builder().method(method).uri(target))
            .header("X-Fission-Auth-Timestamp", format!(" {timestamp} "))
            .header("X-Fission-Auth-Signature", signature);
        let keys: Vec<_> = secrets.iter().map(|secret| Key::derive(secret.as_bytes())).collect();
        Claim::read(&request.body(()).unwrap().into_parts().0, now)?.verify(&keys, body.as_bytes())
    }

    const BOTH: [&str; 2] = ["test-master-secret", "previous-secret"];

    #[test]
    fn the_current_and_the_old_secret_both_sign() {
        for vector in VECTORS {
            assert_eq!(check(vector, &BOTH, vector.3), Ok(()));
        }
        assert!(check(VECTORS[2], &BOTH[..1], VECTORS[2].3).is_err());
    }

    #[test]
    fn sixty_seconds_of_skew_pass_and_sixty_one_fail() {
        for (skew, passes) in [(60, true), (-60, true), (61, false), (-61, false)] {
            assert_eq!(check(VECTORS[0], &BOTH, VECTORS[0].3 + skew).is_ok(), passes, "{skew}");
        }
    }

    #[test]
    fn every_signed_part_counts() {
        let (method, target, body, timestamp, signature) = VECTORS[0];
        for forged in [
            ("PUT", target, body, timestamp, signature),
            (method, "/v2/tapServices?x", body, timestamp, signature),
            (method, target, "[ ]", timestamp, signature),
            (method, target, body, timestamp + 60, signature),
            (method, target, body, timestamp, &signature.to_uppercase()),
            (method, target, body, timestamp, ""),
        ] {
            assert_eq!(check(forged, &BOTH, timestamp), Err("the signature is wrong"));
        }
    }
}
