//! Servers that do what HTTP allows and hyper would not. The variable `ODD` picks one.

use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use bytes::Bytes;

pub(crate) fn serve_http_1(listener: &TcpListener) {
    let started = Instant::now();
    for stream in listener.incoming().flatten() {
        std::thread::spawn(move || while answer(&stream, started).unwrap_or(false) {});
    }
}

/// Returns whether to keep the connection.
fn answer(mut stream: &TcpStream, started: Instant) -> Result<bool> {
    // One byte at a time, so that nothing of the body is read by accident.
    let lines = BufReader::with_capacity(1, stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let Some(line) = head.first() else { return Ok(false) };
    let path = line.split(' ').nth(1).unwrap();
    let header =
        |name| head.iter().find_map(|it| Some(it.to_lowercase().strip_prefix(name)?.to_owned()));
    let sized = |start: &str, body: &str| {
        let sent = if line.starts_with("HEAD") { "" } else { body };
        format!("HTTP/1.1 {start}\r\ncontent-length: {}\r\n\r\n{sent}", body.len())
    };
    if path == "/refuse" {
        return stream.write_all(sized("413 Too Large", "no room").as_bytes()).map(|()| false);
    }
    let length = header("content-length: ").map_or(0, |length| length.parse().unwrap());
    let length = std::io::copy(&mut stream.take(length), &mut std::io::sink())?;
    let echo = sized("200 OK", &format!("{line} {length}"));
    let reply = match path {
        "/hints" => {
            format!("HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\n\r\n{echo}")
        }
        "/processing" => format!("HTTP/1.1 102 Processing\r\n\r\n{echo}"),
        "/empty" => "HTTP/1.1 204 No Content\r\n\r\n".into(),
        "/unchanged" => "HTTP/1.1 304 Not Modified\r\netag: \"1\"\r\n\r\n".into(),
        "/cookies" => sized("299 Odd\r\nset-cookie: a=1\r\nset-cookie: b=2", ""),
        "/moved" => sized("301 Moved Permanently\r\nlocation: /elsewhere", ""),
        "/until-close" => "HTTP/1.1 200 OK\r\n\r\nall of it".into(),
        "/busy" => sized("503 Service Unavailable\r\nserver: envoy", "the application is busy"),
        "/sidecar" if started.elapsed() < Duration::from_secs(3) => {
            sized("503 Service Unavailable\r\nserver: envoy", "no healthy upstream")
        }
        "/hog" => format!("{}", std::hint::black_box(vec![1_u8; 1 << 30]).len()),
        _ => echo,
    };
    stream.write_all(reply.as_bytes())?;
    if path == "/close-at-next-request" {
        stream.peek(&mut [0])?;
    }
    Ok(!matches!(path, "/until-close" | "/close-at-next-request"))
}

/// Refuses the second stream of each connection, and counts the bytes of the others.
pub(crate) async fn serve_http_2(listener: tokio::net::TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(async {
            let Ok(mut connection) = h2::server::handshake(stream).await else { return };
            let mut count = 0;
            while let Some(Ok((request, mut response))) = connection.accept().await {
                count += 1;
                tokio::spawn(async move {
                    let (mut body, mut length) = (request.into_body(), 0);
                    while let Some(Ok(data)) = body.data().await {
                        length += data.len();
                    }
                    if count == 2 {
                        return response.send_reset(h2::Reason::REFUSED_STREAM);
                    }
                    let mut body = response.send_response(http::Response::new(()), false).unwrap();
                    body.send_data(Bytes::from(length.to_string()), true).unwrap();
                });
            }
        });
    }
}
