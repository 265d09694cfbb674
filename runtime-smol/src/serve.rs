//! `ebb serve`: puts the parts together, and runs them on one thread.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_signal::{Signal, Signals};
use ebb_core::Input;
use smol::LocalExecutor;
use smol::future::FutureExt;
use smol::stream::StreamExt;

use crate::cli::Settings;
use crate::driver::{Driver, Servers};
use crate::etcd::Etcd;
use crate::http::{Listener, Routes};
use crate::kubernetes::Kubernetes;
use crate::recording::Recording;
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
    smol::block_on(executor.run(serve(settings, executor.clone())))
}

async fn serve(settings: Settings, executor: Rc<LocalExecutor<'static>>) -> Result<()> {
    let mut signals = Signals::new([Signal::Term, Signal::Int]).context("cannot handle signals")?;
    let functions = settings.core.namespaces.as_ref().is_none_or(|watched| !watched.is_empty());
    let pats = settings.core.leases.as_ref().is_some_and(|leases| leases.pats);
    let kubernetes = if functions || pats {
        Some(Kubernetes::connect(settings.kubeconfig.as_deref()).await?)
    } else {
        None
    };
    let servers = Servers {
        kubernetes,
        etcd: settings.etcd.map(Etcd::new).transpose()?,
        frontend: settings.frontend,
    };
    let api = Listener::bind(settings.listen, "--listen")?;
    let scrapes = Listener::bind(settings.metrics_listen, "--metrics-listen")?;
    tracing::info!(api = %api.address(), metrics = %scrapes.address(), version = env!("CARGO_PKG_VERSION"), "listening");
    match &settings.core.namespaces {
        Some(_) if !functions => {}
        Some(listed) => tracing::info!(
            "watching Functions in {}",
            Vec::from_iter(listed.iter().cloned()).join(", ")
        ),
        None => tracing::info!("watching Functions in all namespaces"),
    }
    settings.guard.warn_of_closed_routes();

    let metrics = Rc::new(Metrics::new());
    let recording = settings
        .record
        .map(|path| Recording::start(path, &settings.core, settings.record_bytes_max));
    let driver = Driver::start(
        settings.core,
        recording.transpose()?,
        servers,
        metrics.clone(),
        executor.clone(),
    );
    let routes = Rc::new(Routes::new(driver.clone(), settings.guard, metrics));
    let serving = api.serve(&executor, routes.clone(), Routes::api).or(scrapes.serve(
        &executor,
        routes,
        Routes::metrics,
    ));
    let signalled = async {
        signals.next().await;
        tracing::info!("draining; a second signal ends ebb at once");
        driver.handle(Input::Shutdown);
        signals.next().await;
        Some("interrupted".to_owned())
    };
    let error = driver.run().or(signalled).or(async { match serving.await {} }).await;
    api.close().or(async { _ = smol::Timer::after(FLUSH_TIMEOUT).await }).await;
    error.map_or(Ok(()), |error| Err(anyhow!(error)))
}
