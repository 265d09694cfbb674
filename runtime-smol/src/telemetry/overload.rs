//! Counts and logs what ebb turns away for want of room.

use std::cell::Cell;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::metrics::add;

/// A flood must not fill the log as well.
const LOG_GAP: Duration = Duration::from_secs(10);

/// What one listener did because it was full.
#[derive(Clone, Copy)]
pub(crate) enum Shed {
    IdleConnection,
    Connection,
    Request,
}

pub(crate) struct OverloadMetrics {
    listener: &'static str,
    /// In the order of [`Shed`], each with when it was last logged.
    counts: [(Counter, Cell<Option<Instant>>); 3],
}

impl OverloadMetrics {
    pub(super) fn for_each_of<const N: usize>(
        registry: &mut Registry,
        listeners: [&'static str; N],
    ) -> [Self; N] {
        let family: Family<[(&str, &str); 2], Counter> =
            add(registry, "ebb_shed", "Connections and requests that were given up at a limit");
        listeners.map(|listener| Self {
            listener,
            counts: ["idle_connection", "connection", "request"].map(|what| {
                let counter = family.get_or_create(&[("listener", listener), ("what", what)]);
                (counter.clone(), Cell::new(None))
            }),
        })
    }

    pub(crate) fn count(&self, shed: Shed, why: &str) {
        let (counter, logged) = &self.counts[shed as usize];
        let total = counter.inc() + 1;
        if logged.get().is_some_and(|logged| logged.elapsed() < LOG_GAP) {
            return;
        }
        logged.set(Some(Instant::now()));
        let what = match shed {
            Shed::IdleConnection => "closing idle connections",
            Shed::Connection => "refusing connections",
            Shed::Request => "refusing requests",
        };
        tracing::warn!(listener = self.listener, total, "overloaded, and {what}: {why}");
    }
}
