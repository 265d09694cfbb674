//! The gateway, with real pods and real clients.

mod fidelity;
mod limits;
mod protocols;
mod routing;
mod scaling;

use std::process::Command;

use http_body_util::Empty;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;

use crate::harness::Ebb;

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

pub(crate) fn background_runtime() -> tokio::runtime::Handle {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
}

pub(crate) async fn connect_in_http_2(ebb: &Ebb) -> http2::SendRequest<Empty<&'static [u8]>> {
    let stream = TokioIo::new(tokio::net::TcpStream::connect(&ebb.gateway).await.unwrap());
    let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub(crate) fn get(ebb: &Ebb, path: &str) -> http::Request<Empty<&'static [u8]>> {
    http::Request::get(ebb.url(path)).body(Empty::new()).unwrap()
}
