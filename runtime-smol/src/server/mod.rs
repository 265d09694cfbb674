//! `ebb serve`. This is the adapter around the core, and all of it runs on one thread.
//!
//! The [`driver`] owns the core and performs its commands. The [`api`] and the [`gateway`] turn HTTP
//! requests into calls to it, and [`services`] does so for the connections of managed Services. Each gets
//! its connections from a [`listener`].

mod api;
mod driver;
mod gateway;
mod listener;
mod recording;
mod services;
mod settings;

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_signal::{Signal, Signals};
use ebb_core::Input;
use smol::LocalExecutor;
use smol::future::{FutureExt, pending};
use smol::stream::StreamExt;

use crate::clients::etcd::Etcd;
use crate::clients::kubernetes::Kubernetes;
use crate::net::socket::Sockets;
use crate::server::api::{
    API_HEAD_TIMEOUT, FissionExecutor, Routes, SCRAPE_HEAD_TIMEOUT, converse, scrape,
};
use crate::server::driver::{Driver, Servers};
use crate::server::gateway::Gateway;
use crate::server::listener::{Limits, Listener, ListenerContext};
use crate::server::recording::Recording;
use crate::server::services::Services;
use crate::telemetry::{self, Metrics};
pub(crate) use api::Guard;
pub(crate) use gateway::WaitingPage;
pub(crate) use settings::{Election, GatewaySettings, Settings, describe_scope};

/// How long the last answers get to reach their callers.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn run(settings: Settings) -> Result<()> {
    telemetry::start_logging(settings.log_format, settings.log_level);
    if !settings.ignored_variables.is_empty() {
        tracing::info!("ebb has no use for {}", settings.ignored_variables.join(", "));
    }
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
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
    let limits = apply_limits(&mut settings)?;
    let (api, scrapes, gateway_listener) = listen(&settings, limits)?;
    servers.peers =
        settings.election.take().map(|it| it.join(api.address().port(), &mut settings.core));
    announce(&settings);
    let sockets = Sockets::start(&executor).context("cannot make a poller")?;

    let options = settings.gateway.zip(gateway_listener.as_ref());
    let page = settings.waiting_page;
    let options =
        options.map(|(it, listener)| it.options(listener.address(), limits.gateway, page.clone()));
    let addressing = options.as_ref().and_then(|options| options.addressing.clone());
    settings.core.shows_phases = true;
    settings.core.gateway_url = addressing.as_ref().map(|it| it.base_url());
    settings.core.gateway_host_url = addressing.as_ref().and_then(|it| it.host_url());

    let metrics = Rc::new(Metrics::new(settings.access_log));
    let start = |path| Recording::start(path, &settings.core, settings.record_bytes_max);
    let recording = settings.record.map(start).transpose()?;
    let drain_timeout = settings.core.drain_timeout;
    let service_ips = settings.core.services.as_ref().map(|it| it.addresses.clone());
    let driver =
        Driver::start(settings.core, recording, servers, metrics.clone(), executor.clone());
    let runtime = (executor.clone(), sockets.clone());
    let services = service_ips
        .map(|ips| Services::start(&driver, ips, limits.services, page, &metrics, runtime.clone()));
    let services = services.transpose()?;
    let fission =
        settings.forward_to.map(|url| FissionExecutor::new(&url, limits.forwarded_calls()));
    let routes =
        Rc::new(Routes::new(driver.clone(), settings.guard, addressing, fission, metrics.clone()));
    let around = |metrics| ListenerContext {
        executor: &executor,
        sockets: &sockets,
        metrics,
        on_overload: &|| {},
    };
    let gateway =
        options.map(|it| Gateway::new(driver.clone(), it, metrics.gateway.clone(), runtime));
    let proxying = proxy(gateway_listener.as_ref().zip(gateway), around(&metrics.gateway.overload));
    // Whoever is turned away there may have come to renew a lease.
    let on_overload = &|| driver.handle(Input::Overloaded);
    let answering =
        answer(&api, ListenerContext { on_overload, ..around(&metrics.api_overload) }, &routes);
    let serving = answering
        .or(answer_scrapes(&scrapes, around(&metrics.scrape_overload), &metrics, &driver))
        .or(proxying)
        .or(export_spans(&driver));
    let drains_until = Cell::new(Instant::now());
    let signalled = async {
        signals.next().await;
        tracing::info!("draining; a second signal ends ebb at once");
        gateway_listener.iter().for_each(Listener::dismiss);
        drains_until.set(Instant::now() + drain_timeout);
        driver.stop();
        signals.next().await;
        drains_until.set(Instant::now());
        Some("interrupted".to_owned())
    };
    let exited = executor.spawn(driver.clone().run());
    let error = exited.or(signalled).or(async { match serving.await {} }).await;
    drain_forwarded(&routes, drains_until.get()).or(async { _ = signals.next().await }).await;
    flush(&driver, gateway_listener.iter().chain([&api]), services.as_deref()).await;
    error.map_or(Ok(()), |error| Err(anyhow!(error)))
}

async fn proxy(gateway: Option<(&Listener, Gateway)>, around: ListenerContext<'_>) -> Infallible {
    let Some((listener, gateway)) = gateway else { return pending().await };
    let gateway = Rc::new(gateway);
    listener.watch_peers();
    listener.serve(around, |slot, peer| gateway.clone().converse(slot, peer, None)).await
}

async fn answer(api: &Listener, around: ListenerContext<'_>, routes: &Rc<Routes>) -> Infallible {
    let on_connection = |slot, _| {
        let routes = routes.clone();
        converse(slot, API_HEAD_TIMEOUT, move |request, slot| routes.clone().api(request, slot))
    };
    api.serve(around, on_connection).await
}

async fn answer_scrapes(
    scrapes: &Listener,
    around: ListenerContext<'_>,
    metrics: &Rc<Metrics>,
    driver: &Rc<Driver>,
) -> Infallible {
    let on_connection = |slot, _| {
        let (metrics, driver) = (metrics.clone(), driver.clone());
        converse(slot, SCRAPE_HEAD_TIMEOUT, move |request, slot| {
            scrape(metrics.clone(), driver.clone(), request, slot)
        })
    };
    scrapes.serve(around, on_connection).await
}

async fn export_spans(driver: &Driver) -> Infallible {
    match driver.spans() {
        Some(spans) => spans.export_for_ever().await,
        None => pending().await,
    }
}

/// The core knows nothing of the calls that are passed on.
async fn drain_forwarded(routes: &Routes, deadline: Instant) {
    if let Some(fission_executor) = &routes.fission_executor {
        fission_executor.drained().or(async { _ = smol::Timer::at(deadline).await }).await;
    }
}

async fn flush(
    driver: &Driver,
    listeners: impl Iterator<Item = &Listener>,
    services: Option<&Services>,
) {
    let flushed = async {
        for listener in listeners {
            listener.close().await;
        }
        if let Some(spans) = driver.spans() {
            spans.flush().await;
        }
        if let Some(services) = services {
            services.close().await;
        }
    };
    flushed.or(async { _ = smol::Timer::after(FLUSH_TIMEOUT).await }).await;
}

/// Finds how many connections there may be, and tells the core how many it may keep waiting.
fn apply_limits(settings: &mut Settings) -> Result<Limits> {
    let passes_calls_on = settings.election.is_some() || settings.forward_to.is_some();
    let services = settings.core.services.as_mut();
    let listeners = services.as_ref().map_or(0, |it| it.ports.len() * it.addresses.len());
    let limits =
        Limits::negotiate(settings.gateway.is_some(), passes_calls_on, listeners.try_into()?)?;
    if let Some(services) = services {
        services.connections_max = limits.service_requests();
        if limits.service_listeners < listeners {
            let first = *services.ports.start();
            let more = u16::try_from(limits.service_listeners / services.addresses.len())?
                .saturating_sub(1);
            services.ports = first..=first + more;
            tracing::warn!(
                "the open-file limit leaves room for only {} ports of Services",
                more + 1
            );
        }
    }
    settings.core.waiting_callers_max = limits.waiting_callers();
    settings.core.gateway_requests_max = limits.gateway_requests();
    Ok(limits)
}

/// The API's listener, that of the metrics, and the gateway's.
fn listen(settings: &Settings, limits: Limits) -> Result<(Listener, Listener, Option<Listener>)> {
    let api = Listener::bind(settings.listen, "--listen", limits.api)?;
    let scrapes = Listener::bind(settings.metrics_listen, "--metrics-listen", limits.metrics)?;
    let gateway_listener = settings
        .gateway
        .as_ref()
        .map(|it| Listener::bind(it.listen, "--gateway-listen", limits.gateway));
    let gateway_listener = gateway_listener.transpose()?;
    let gateway = gateway_listener
        .as_ref()
        .map(|gateway_listener| tracing::field::display(gateway_listener.address()));
    tracing::info!(api = %api.address(), metrics = %scrapes.address(), gateway, version = env!("CARGO_PKG_VERSION"), "listening");
    Ok((api, scrapes, gateway_listener))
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
    let core = &settings.core;
    if core.has_functions() {
        tracing::info!("watching Functions in {}", describe_scope(core, core.namespaces.as_ref()));
    }
    if let Some(services) = &core.services {
        tracing::info!(
            "watching Services in {}",
            describe_scope(core, services.namespaces.as_ref())
        );
    }
    settings.guard.warn_of_closed_routes();
}
