//! Passes on a pod's interim responses, such as `103 Early Hints`.
//!
//! hyper's server cannot send them, so they are written straight to an HTTP/1.1 client's socket.

use http::{Request, StatusCode};

use super::headers;
use crate::net::socket::Socket;

pub(super) fn relay_to<B>(client: Socket, request: &mut Request<B>) {
    hyper::ext::on_informational(request, move |response| {
        let status = response.status();
        let mut fields = response.headers().clone();
        // The gateway has said "continue" itself.
        if status == StatusCode::CONTINUE || headers::clean_response(&mut fields).is_err() {
            return;
        }
        let mut head = format!("HTTP/1.1 {status}\r\n").into_bytes();
        for (name, value) in &fields {
            head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        client.interject(&head);
    });
}
