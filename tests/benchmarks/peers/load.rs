//! Clients that each send their next request as soon as the last is answered.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::meter::Process;
use crate::report::Samples;

pub(crate) const ROUNDS: usize = 5;
pub(crate) const ROUND: Until = Until::Time(Duration::from_secs(3));

#[derive(Clone, Copy)]
pub(crate) enum Until {
    Time(Duration),
    Count(usize),
}

pub(crate) struct Round {
    pub(crate) per_second: f64,
    pub(crate) cpu_micros: f64,
    pub(crate) millis: Samples,
}

pub(crate) trait Client {
    /// Sends the request of this number, and panics unless it succeeds.
    async fn ask(&mut self, number: usize);
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(tokio::task::unconstrained(work))
}

pub(crate) async fn drive(clients: Vec<impl Client>, until: Until, servers: &[Process]) -> Round {
    let cpu = || servers.iter().map(|server| server.cpu_seconds()).sum::<f64>();
    let (began, cpu_before, next, millis) =
        (Instant::now(), cpu(), Cell::new(0), RefCell::new(Vec::new()));
    let goes_on = || match until {
        Until::Time(span) => began.elapsed() < span,
        Until::Count(count) => next.get() < count,
    };
    let (next, times) = (&next, &millis);
    let work = clients.into_iter().map(|mut client| async move {
        while goes_on() {
            let sent = Instant::now();
            client.ask(next.replace(next.get() + 1)).await;
            times.borrow_mut().push(sent.elapsed().as_secs_f64() * 1e3);
        }
    });
    FuturesUnordered::from_iter(work).count().await;
    let count = next.get() as f64;
    Round {
        per_second: count / began.elapsed().as_secs_f64(),
        cpu_micros: (cpu() - cpu_before) * 1e6 / count,
        millis: millis.take().into_iter().collect(),
    }
}

/// HTTP/1.1, with a connection for each client.
pub(crate) fn http(
    url: &str,
    clients: usize,
    until: Until,
    servers: &[Process],
    request: impl Fn(usize) -> String,
) -> Round {
    block_on(async { drive(connect(url, clients, &request).await, until, servers).await })
}

pub(crate) async fn connect<'a, F>(
    url: &str,
    clients: usize,
    request: &'a F,
) -> Vec<(Http, &'a F)> {
    let mut all = Vec::new();
    for _ in 0..clients {
        all.push((Http::connect(url).await.unwrap(), request));
    }
    all
}

pub(crate) fn request(method: &str, path: &str, headers: &str, body: &str) -> String {
    format!(
        "{method} {path} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub(crate) fn of_each(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> Samples {
    rounds.iter().map(figure).collect()
}

/// As little as will do, so that the cores are left to the servers.
pub(crate) struct Http {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Http {
    pub(crate) async fn connect(url: &str) -> std::io::Result<Self> {
        let stream = TcpStream::connect(url.trim_start_matches("http://")).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(2048) })
    }

    /// Returns the status.
    pub(crate) async fn send(&mut self, request: &str) -> Option<u16> {
        self.stream.write_all(request.as_bytes()).await.ok()?;
        self.buffer.clear();
        loop {
            self.stream.read_buf(&mut self.buffer).await.ok().filter(|&read| read > 0)?;
            if let Some((head, body)) = str::from_utf8(&self.buffer).ok()?.split_once("\r\n\r\n") {
                let length = head.split_once("ength: ")?.1.lines().next()?.parse().ok()?;
                if body.len() >= length {
                    return head.get(9..12)?.parse().ok();
                }
            }
        }
    }
}

impl<F: Fn(usize) -> String> Client for (Http, &F) {
    async fn ask(&mut self, number: usize) {
        let status = self.0.send(&self.1(number)).await;
        assert!(matches!(status, Some(200..300)), "{}", String::from_utf8_lossy(&self.0.buffer));
    }
}

/// Runs `work` while asking one thing again and again. Returns the longest wait, in milliseconds.
pub(crate) fn longest_wait(url: &str, request: &str, work: impl FnOnce() + Send) -> f64 {
    std::thread::scope(|scope| {
        let worker = scope.spawn(work);
        block_on(async {
            let (mut client, mut longest) = (Http::connect(url).await.unwrap(), Duration::ZERO);
            while !worker.is_finished() {
                let sent = Instant::now();
                assert_eq!(client.send(request).await, Some(200));
                longest = longest.max(sent.elapsed());
                std::thread::sleep(Duration::from_millis(2));
            }
            longest.as_secs_f64() * 1e3
        })
    })
}

/// Sends no request before its place in an even flow.
pub(crate) struct Paced<C> {
    client: C,
    began: Instant,
    gap: Duration,
}

pub(crate) fn paced<C>(clients: Vec<C>, per_second: u32) -> Vec<Paced<C>> {
    let (began, gap) = (Instant::now(), Duration::from_secs(1) / per_second);
    clients.into_iter().map(|client| Paced { client, began, gap }).collect()
}

impl<C: Client> Client for Paced<C> {
    async fn ask(&mut self, number: usize) {
        tokio::time::sleep_until((self.began + self.gap * number as u32).into()).await;
        self.client.ask(number).await;
    }
}
