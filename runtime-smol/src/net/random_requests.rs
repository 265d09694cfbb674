//! Random requests for tests, made of the pieces that ebb's parsers look for.

use std::time::Instant;

use fastrand::Rng;
use http::request::Parts;

const NAMES: &str = "host connection upgrade te transfer-encoding cookie authorization origin traceparent \
    x-request-id x-forwarded-for x_forwarded_for x-forwarded-prefix x-fission-auth-timestamp x-fission-auth-signature";
const PIECES: &str = "/|/v1/|functions|leases|call|keepalive|?|limit=|continue=|&|%|%ff|%2f|.|..|-|--|:|@|[|]|,| |é|a|\
    team|0|18446744073709551616|-9223372036854775808|.fn.example|localhost|Bearer |upgrade|chunked|trailers|h2c|\
    x-forwarded-for|00-0af7651916cd43dd8448eb211c80319c-";

fn text(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

/// A few thousand, or as many as fit into `EBB_TEST_FUZZ_SECONDS`.
fn seeds() -> impl Iterator<Item = Rng> {
    let seconds = std::env::var("EBB_TEST_FUZZ_SECONDS").ok().map(|it| it.parse().unwrap());
    let began = Instant::now();
    let goes_on =
        move |&seed: &u64| seconds.map_or(seed < 20_000, |it| began.elapsed().as_secs() < it);
    (0..).take_while(goes_on).map(Rng::with_seed)
}

pub(crate) fn texts() -> impl Iterator<Item = String> {
    let pieces = Vec::from_iter(PIECES.split('|'));
    seeds().map(move |mut random| text(&mut random, &pieces))
}

pub(crate) fn heads() -> impl Iterator<Item = Parts> {
    let names = Vec::from_iter(NAMES.split(' '));
    let pieces = Vec::from_iter(PIECES.split('|'));
    seeds().filter_map(move |mut random| {
        let random = &mut random;
        let start = random.choice(["/", "/v1/", "/v1/leases/"])?;
        let mut request = http::Request::builder().uri(format!("{start}{}", text(random, &pieces)));
        for _ in 0..random.usize(..8) {
            request = request.header(*random.choice(&names)?, text(random, &pieces).as_bytes());
        }
        Some(request.body(()).ok()?.into_parts().0)
    })
}
