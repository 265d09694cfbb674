//! The gateway, with real pods and real clients.

mod limits;
mod protocols;
mod routing;
mod scaling;

use std::process::Command;

use serde_json::Value;

/// What curl prints: the head of the response, and its body.
fn curl(arguments: &[&str]) -> (String, String) {
    let output = Command::new("curl")
        .args(["-sSi", "--noproxy", "*", "-m", "80"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let (head, body) = text.rsplit_once("\r\n\r\n").unwrap();
    (head.to_owned(), body.to_owned())
}

/// What the sample function says that it was sent.
fn echo(arguments: &[&str]) -> Value {
    let (head, body) = curl(arguments);
    serde_json::from_str(&body).unwrap_or_else(|_| panic!("{head}\n{body}"))
}
