//! What a proxy takes out of a message and puts in (RFC 9110, section 7.6).

use std::net::IpAddr;
use std::time::Duration;

use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, Entry, FORWARDED, HOST, PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE, VIA,
};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};

use super::failure::Failure;

static HOP_BY_HOP: [HeaderName; 8] = [
    CONNECTION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION,
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
];
const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

/// Those four, and `Via`.
const ADDED_HEADERS: usize = 5;

/// Where a request came from.
pub(super) struct Origin<'a> {
    pub(super) peer: &'a HeaderValue,
    pub(super) host: &'a Authority,
    pub(super) prefix: &'a str,
    /// The peer is a proxy, so what it says of the client is passed on.
    pub(super) trusted: bool,
}

pub(super) fn host(head: &Parts) -> Result<Authority, Failure> {
    let mut named = head.headers.get_all(HOST).iter();
    let host = match (head.uri.authority(), named.next(), named.next()) {
        (Some(authority), _, None) => Some(authority.clone()),
        (None, Some(host), None) => Authority::try_from(host.as_bytes()).ok(),
        (None, None, _) if head.version == Version::HTTP_10 => {
            Some(Authority::from_static("localhost"))
        }
        _ => None,
    };
    host.filter(|host| !host.as_str().contains('@')).ok_or(Failure::BAD_HOST)
}

/// Returns the protocol that the client asks to switch to, if it may.
pub(super) fn clean_request(head: &mut Parts) -> Result<Option<HeaderValue>, Failure> {
    let headers = &mut head.headers;
    if head.method == Method::CONNECT || !is_plainly_coded(headers) {
        return Err(Failure::UNSUPPORTED);
    }
    // A tunnel of h2c would carry requests past all of this.
    let upgrades = head.version == Version::HTTP_11
        && has(headers, &CONNECTION, "upgrade")
        && !has(headers, &UPGRADE, "h2c");
    let upgrade = if upgrades { headers.get(UPGRADE).cloned() } else { None };
    let takes_trailers = has(headers, &TE, "trailers");
    remove_hop_by_hop(headers);
    // The gateway says "continue" itself, once a pod is there to take the body.
    headers.remove(EXPECT);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    // HTTP/2 may split them, and HTTP/1.1 may not.
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        join(headers, COOKIE, "; ", None);
    }
    Ok(upgrade)
}

/// The address from which the nearest proxy has had the request. Any before it is only the client's claim.
pub(super) fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    str::from_utf8(tokens(headers, &FOR).last()?).ok()?.parse().ok()
}

pub(super) fn add_origin(head: &mut Parts, origin: &Origin<'_>) {
    let headers = &mut head.headers;
    headers.reserve(ADDED_HEADERS);
    headers.append(VIA, via(head.version));
    if !origin.trusted {
        // Some servers read `_` as `-`.
        let is_claim = |name: &&HeaderName| {
            let name = name.as_str();
            name.starts_with('x') && {
                let name = name.replace('_', "-");
                name.starts_with("x-forwarded-") || name == "x-real-ip"
            }
        };
        let claims: Vec<_> = headers.keys().filter(is_claim).cloned().collect();
        claims.into_iter().chain([FORWARDED]).for_each(|name| _ = headers.remove(name));
    }
    join(headers, FOR, ", ", Some(origin.peer.clone()));
    headers.entry(PROTO).or_insert(HeaderValue::from_static("http"));
    if let Ok(host) = HeaderValue::from_str(origin.host.as_str()) {
        headers.entry(FORWARDED_HOST).or_insert_with(|| host.clone());
        headers.insert(HOST, host);
    }
    if let Some(prefix) = HeaderValue::from_str(origin.prefix).ok().filter(|it| !it.is_empty()) {
        join(headers, PREFIX, "", Some(prefix));
    }
}

pub(super) fn clean_response(headers: &mut HeaderMap) -> Result<(), Failure> {
    let plain = is_plainly_coded(headers);
    remove_hop_by_hop(headers);
    if plain { Ok(()) } else { Err(Failure::BROKEN) }
}

pub(super) fn add_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, protocol);
}

/// Splits the wait of a request that was held.
pub(super) fn add_timing(headers: &mut HeaderMap, waited: Duration, cluster: Duration) {
    let [own, cluster] =
        [waited.saturating_sub(cluster), cluster].map(|span| span.as_secs_f64() * 1000.0);
    if let Ok(timing) = format!("ebb;dur={own:.1}, cluster;dur={cluster:.1}").try_into() {
        headers.append("server-timing", timing);
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| HOP_BY_HOP.contains(name)) {
        return;
    }
    let listed = tokens(headers, &CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
    let listed = Vec::from_iter(listed);
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    listed.iter().chain(&HOP_BY_HOP).for_each(|name| _ = headers.remove(name));
}

/// Any other coding would be lost with the header that names it.
fn is_plainly_coded(headers: &HeaderMap) -> bool {
    let mut codings = tokens(headers, &TRANSFER_ENCODING);
    codings.next().is_none_or(|coding| coding.eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

fn via(version: Version) -> HeaderValue {
    HeaderValue::from_static(match version {
        Version::HTTP_10 => "1.0 ebb",
        Version::HTTP_2 => "2 ebb",
        _ => "1.1 ebb",
    })
}

fn has(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|listed| listed.eq_ignore_ascii_case(token.as_bytes()))
}

fn tokens<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Makes one value of all that a header has, and of `last`.
fn join(headers: &mut HeaderMap, name: HeaderName, separator: &str, last: Option<HeaderValue>) {
    match headers.entry(name) {
        Entry::Vacant(entry) => _ = last.map(|last| entry.insert(last)),
        Entry::Occupied(mut entry) => {
            let values = Vec::from_iter(entry.iter().chain(&last).map(HeaderValue::as_bytes));
            if let Ok(joined) = HeaderValue::try_from(values.join(separator.as_bytes())) {
                entry.insert(joined);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed_on(trusted: bool, headers: &[(&str, &str)]) -> String {
        let request = headers
            .iter()
            .fold(http::Request::builder(), |request, &(name, value)| request.header(name, value));
        let mut head = request.body(()).unwrap().into_parts().0;
        let peer = &HeaderValue::from_static("192.0.2.9");
        let host = &Authority::from_static("gw:80");
        let upgrade = clean_request(&mut head).unwrap();
        add_origin(&mut head, &Origin { peer, host, prefix: "/n/f", trusted });
        head.headers.extend(upgrade.map(|protocol| (UPGRADE, protocol)));
        let mut lines: Vec<_> = head
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
            .collect();
        lines.sort();
        lines.join(" | ")
    }

    #[test]
    fn a_client_can_neither_forge_nor_strip_what_the_gateway_says_of_it() {
        let headers = [
            ("connection", "x-forwarded-for, X-Hop, upgrade"),
            ("x-hop", "1"),
            ("upgrade", "h2c"),
            ("keep-alive", "5"),
            ("x_forwarded_for", "10.0.0.1"),
            ("x-forwarded-port", "1"),
            ("forwarded", "for=x"),
            ("proxy-authorization", "x"),
            ("te", "gzip, trailers"),
            ("cookie", "a=1"),
            ("cookie", "b=2"),
            ("traceparent", "00-1"),
        ];
        assert_eq!(
            passed_on(false, &headers),
            "cookie: a=1; b=2 | host: gw:80 | te: trailers | traceparent: 00-1 | via: 1.1 ebb | x-forwarded-for: 192.0.2.9 | x-forwarded-host: gw:80 | x-forwarded-prefix: /n/f | x-forwarded-proto: http"
        );
    }

    #[test]
    fn what_a_trusted_proxy_says_is_added_to() {
        let headers = [
            ("x-forwarded-for", "10.0.0.1"),
            ("x-forwarded-proto", "https"),
            ("x-forwarded-host", "public"),
            ("x-forwarded-prefix", "/fn"),
            ("connection", "keep-alive, Upgrade"),
            ("upgrade", "websocket"),
        ];
        assert_eq!(
            passed_on(true, &headers),
            "host: gw:80 | upgrade: websocket | via: 1.1 ebb | x-forwarded-for: 10.0.0.1, 192.0.2.9 | x-forwarded-host: public | x-forwarded-prefix: /fn/n/f | x-forwarded-proto: https"
        );
    }
}
