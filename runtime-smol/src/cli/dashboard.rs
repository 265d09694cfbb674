//! `ebb dashboard` shows the status page in a browser.
//!
//! A browser can send neither the API's token nor the credentials of a kubeconfig. So this command fetches the
//! page for it, and serves that one page on loopback, under a path that other users and web pages cannot guess.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_compat::Compat;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::Value;
use smol::lock::Semaphore;
use subtle::ConstantTimeEq;

use super::client::Client;
use super::output::print;
use crate::status_page;

/// Any more wait their turn.
const CONNECTIONS_MAX: usize = 64;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb dashboard --home ebb-system")]
pub(crate) struct Arguments {
    /// The port on 127.0.0.1 at which the page is served [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Print the page's address, and open no browser
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    client: Client,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        fetch(&self.client)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)))
            .context("cannot listen on that port")?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|error| anyhow!("cannot get random numbers: {error}"))?;
        let path = format!("/{}", hex::encode(secret));
        let url = format!("http://{}{path}", listener.local_addr()?);
        print(&format!("{url}\n"));
        eprintln!("The status page is at that address until you press Ctrl-C.");
        if !self.no_browser
            && let Err(error) = open::that_detached(&url)
        {
            eprintln!("warning: no browser could be opened: {error}");
        }
        let server = Arc::new(Server { client: self.client, path });
        smol::block_on(server.serve(listener.try_into()?))
    }
}

struct Server {
    client: Client,
    path: String,
}

impl Server {
    async fn serve(self: Arc<Self>, listener: smol::net::TcpListener) -> Result<()> {
        let room = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        loop {
            let place = room.acquire_arc().await;
            let (stream, _) = listener.accept().await.context("cannot accept a connection")?;
            let server = self.clone();
            let connection = async move {
                let service = service_fn(move |request| server.clone().answer(request));
                let mut builder = http1::Builder::new();
                builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
                _ = builder.serve_connection(TokioIo::new(Compat::new(stream)), service).await;
                drop(place);
            };
            smol::spawn(Compat::new(connection)).detach();
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let is_known = bool::from(request.uri().path().as_bytes().ct_eq(self.path.as_bytes()));
        if !is_known || !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut refusal =
                Response::new("open the address that `ebb dashboard` has printed\n".into());
            *refusal.status_mut() = StatusCode::NOT_FOUND;
            return Ok(refusal);
        }
        Ok(match smol::unblock(move || fetch(&self.client)).await {
            Ok(page) => status_page::response(StatusCode::OK, page),
            Err(error) => status_page::response(
                StatusCode::BAD_GATEWAY,
                status_page::unreachable(&format!("{error:#}")).into(),
            ),
        })
    }
}

fn fetch(client: &Client) -> Result<Bytes> {
    let reply = client.send("GET", status_page::PATH, &Value::Null)?;
    ensure!(reply.status != 404, "that ebb has no status page; upgrade it");
    let page = reply.bytes.clone();
    reply.success().map(|_| page)
}
