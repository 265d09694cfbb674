use std::time::UNIX_EPOCH;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::{Ebb, Reply, request};

/// That of Fission's router, on a POST.
pub(crate) fn signature(secret: &str, path: &str, body: &[u8], time: u64) -> String {
    let mut key = [0; 32];
    hkdf::Hkdf::<Sha256>::new(None, secret.as_bytes())
        .expand(b"fission-internal-v1:executor", &mut key)
        .unwrap();
    let text = format!("POST\n{path}\n{}\n{}", hex::encode(Sha256::digest(body)), time / 60 * 60);
    hex::encode(
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes(),
    )
}

impl Ebb {
    pub(crate) fn post_signed(
        &self,
        secret: &str,
        age_seconds: u64,
        path: &str,
        body: &str,
    ) -> Reply {
        let time = UNIX_EPOCH.elapsed().unwrap().as_secs() - age_seconds;
        let headers = [
            ("X-Fission-Auth-Timestamp", &*time.to_string()),
            ("X-Fission-Auth-Signature", &signature(secret, path, body.as_bytes(), time)),
        ];
        request("POST", &format!("{}{path}", self.api), &headers, body)
    }
}
