//! Calls to an executor, as Fission's router makes them.

use std::time::{Instant, UNIX_EPOCH};

use serde_json::Value;

use crate::harness::{request, signature};
use crate::load;

pub(crate) const SECRET: &str = "benchmark";
const ROUTE: &str = "/v2/getServiceForFunction";

fn signed_headers(body: &str) -> [(&'static str, String); 2] {
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs();
    [
        ("x-fission-auth-timestamp", time.to_string()),
        ("x-fission-auth-signature", signature(SECRET, ROUTE, body.as_bytes(), time)),
    ]
}

/// What a router sends. It is good for a minute.
pub(crate) fn call(function: &Value) -> String {
    let body = function.to_string();
    let headers = signed_headers(&body).map(|(name, value)| format!("{name}: {value}\r\n"));
    load::request("POST", ROUTE, &headers.concat(), &body)
}

/// Returns the seconds from `began` until this executor gives the function's address.
pub(crate) fn first_answer(url: &str, function: &Value, began: Instant) -> f64 {
    let (body, uid) = (function.to_string(), function["metadata"]["uid"].as_str().unwrap());
    loop {
        let headers = signed_headers(&body);
        let reply = request(
            "POST",
            &format!("{url}{ROUTE}"),
            &headers.each_ref().map(|(name, value)| (*name, &**value)),
            &body,
        );
        if reply.status == 200 && reply.body.contains(&uid[uid.len() - 12..]) {
            return began.elapsed().as_secs_f64();
        }
        assert!(began.elapsed().as_secs() < 300, "{reply:?}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
