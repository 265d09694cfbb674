//! `ebb serve`: puts the parts together, and runs them on one thread.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_signal::{Signal, Signals};
use smol::LocalExecutor;
use smol::future::{FutureExt, pending};
use smol::stream::StreamExt;

use crate::cli::Settings;
use crate::driver::{Driver, Servers};
use crate::etcd::Etcd;
use crate::gateway::Gateway;
use crate::http::{API_HEAD_TIMEOUT, Routes, SCRAPE_HEAD_TIMEOUT, converse, scrape};
use crate::kubernetes::Kubernetes;
use crate::listener::{Listener, SCRAPERS_MAX, share_descriptors};
use crate::recording::Recording;
use crate::socket::Sockets;
use crate::telemetry::{self, Metrics};

/// How long the last answers get to reach their callers.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn run(settings: Settings) -> Result<()> {
    telemetry::start_logging(settings.log_format, settings.log_level);
    if !settings.ignored_variables.is_empty() {
        tracing::info!("ebb has no use for {}", settings.ignored_variables.join(", "));
    }
    // A panic in one task would leave the rest to run on a core in an unknown state.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let executor = Rc::new(LocalExecutor::new());
    // What is not a task is polled whenever the thread wakes, and a poll for signals is a system call.
    smol::block_on(executor.run(executor.spawn(serve(settings, executor.clone()))))
}

async fn serve(mut settings: Settings, executor: Rc<LocalExecutor<'static>>) -> Result<()> {
    let mut signals = Signals::new([Signal::Term, Signal::Int]).context("cannot handle signals")?;
    let mut servers = connect(&mut settings).await?;
    let (api, scrapes, door) = listen(&settings)?;
    servers.peers =
        settings.election.take().map(|it| it.join(api.address().port(), &mut settings.core));
    announce(&settings);
    let sockets = Sockets::start(&executor).context("cannot make a poller")?;

    let metrics = Rc::new(Metrics::new());
    let recording = settings
        .record
        .map(|path| Recording::start(path, &settings.core, settings.record_bytes_max));
    let (drain_timeout, drains_until) = (settings.core.drain_timeout, Cell::new(Instant::now()));
    let driver = Driver::start(
        settings.core,
        recording.transpose()?,
        servers,
        metrics.clone(),
        executor.clone(),
    );
    let public = settings
        .gateway
        .zip(door.as_ref())
        .map(|(it, door)| (it.addressing(door.address()), it.behind_proxy));
    let addressing = public.as_ref().map(|(addressing, _)| addressing.clone());
    let routes = Rc::new(Routes::new(
        driver.clone(),
        settings.guard,
        addressing,
        settings.stock,
        metrics.clone(),
    ));
    let proxying = async {
        let Some((door, public)) = door.as_ref().zip(public) else { return pending().await };
        let (driver, metrics) = (driver.clone(), metrics.gateway.clone());
        let gateway = Rc::new(Gateway::new(
            driver,
            public,
            door.capacity(),
            metrics,
            (executor.clone(), sockets.clone()),
        ));
        door.serve(&executor, &sockets, |stream, peer, seat| {
            gateway.clone().converse(stream, peer, seat)
        })
        .await
    };
    let serving = answer([&api, &scrapes], &routes, &metrics, &executor, &sockets)
        .or(proxying)
        .or(export_spans(&driver));
    let signalled = async {
        signals.next().await;
        tracing::info!("draining; a second signal ends ebb at once");
        door.iter().for_each(Listener::dismiss);
        drains_until.set(Instant::now() + drain_timeout);
        driver.stop();
        signals.next().await;
        drains_until.set(Instant::now());
        Some("interrupted".to_owned())
    };
    let exited = executor.spawn(driver.clone().run());
    let error = exited.or(signalled).or(async { match serving.await {} }).await;
    drain_forwarded(&routes, drains_until.get()).or(async { _ = signals.next().await }).await;
    flush(&driver, door.iter().chain([&api])).await;
    error.map_or(Ok(()), |error| Err(anyhow!(error)))
}

async fn answer(
    [api, scrapes]: [&Listener; 2],
    routes: &Rc<Routes>,
    metrics: &Rc<Metrics>,
    executor: &LocalExecutor<'static>,
    sockets: &Sockets,
) -> Infallible {
    let api = api.serve(executor, sockets, |stream, _, seat| {
        let routes = routes.clone();
        converse(stream, seat, API_HEAD_TIMEOUT, move |request| routes.clone().api(request))
    });
    let scrapes = scrapes.serve(executor, sockets, |stream, _, seat| {
        let metrics = metrics.clone();
        converse(stream, seat, SCRAPE_HEAD_TIMEOUT, move |request| scrape(metrics.clone(), request))
    });
    api.or(scrapes).await
}

async fn export_spans(driver: &Driver) -> Infallible {
    match driver.spans() {
        Some(spans) => spans.export_for_ever().await,
        None => pending().await,
    }
}

/// The core knows nothing of the calls that are passed on.
async fn drain_forwarded(routes: &Routes, deadline: Instant) {
    if let Some(stock) = &routes.stock {
        stock.drained().or(async { _ = smol::Timer::at(deadline).await }).await;
    }
}

async fn flush(driver: &Driver, listeners: impl Iterator<Item = &Listener>) {
    let flushed = async {
        for listener in listeners {
            listener.close().await;
        }
        if let Some(spans) = driver.spans() {
            spans.flush().await;
        }
    };
    flushed.or(async { _ = smol::Timer::after(FLUSH_TIMEOUT).await }).await;
}

/// The API's listener, that of the metrics, and the gateway's.
fn listen(settings: &Settings) -> Result<(Listener, Listener, Option<Listener>)> {
    let [api_max, gateway_max] = share_descriptors(
        settings.gateway.is_some(),
        settings.election.is_some() || settings.stock.is_some(),
    )?;
    let api = Listener::bind(settings.listen, "--listen", api_max)?;
    let scrapes = Listener::bind(settings.metrics_listen, "--metrics-listen", SCRAPERS_MAX)?;
    let door = settings
        .gateway
        .as_ref()
        .map(|it| Listener::bind(it.listen, "--gateway-listen", gateway_max));
    let door = door.transpose()?;
    let gateway = door.as_ref().map(|door| tracing::field::display(door.address()));
    tracing::info!(api = %api.address(), metrics = %scrapes.address(), gateway, version = env!("CARGO_PKG_VERSION"), "listening");
    Ok((api, scrapes, door))
}

async fn connect(settings: &mut Settings) -> Result<Servers> {
    let kubernetes = if settings.needs_kubernetes() {
        Some(Kubernetes::connect(settings.kubeconfig.as_deref()).await?)
    } else {
        None
    };
    let etcd = settings.etcd.take().map(Etcd::new).transpose()?;
    Ok(Servers {
        kubernetes,
        etcd,
        frontend: settings.frontend.take(),
        peers: None,
        spans: settings.spans.take(),
    })
}

fn announce(settings: &Settings) {
    match &settings.core.namespaces {
        Some(listed) if listed.is_empty() => {}
        Some(listed) => tracing::info!(
            "watching Functions in {}",
            Vec::from_iter(listed.iter().cloned()).join(", ")
        ),
        None => tracing::info!("watching Functions in all namespaces"),
    }
    settings.guard.warn_of_closed_routes();
}
