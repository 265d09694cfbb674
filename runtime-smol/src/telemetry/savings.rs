//! The series of what sleeping saves. The core keeps these totals, and they are read from it at each scrape.

use std::iter;

use ebb_core::SavingsReport;
use ebb_core::api::ObjectName;

const WORKLOADS_PER_PIECE: usize = 500;

type Family = (&'static str, &'static str, fn(&SavingsReport) -> f64);

const FAMILIES: [Family; 5] = [
    ("ebb_asleep_seconds", "Time for which the workload had no pod", |it| it.asleep_seconds as f64),
    ("ebb_saved_cpu_seconds", "Cores that its pods would have requested, times that time", |it| {
        it.cpu_hours * 3600.0
    }),
    ("ebb_saved_memory_gib_seconds", "The same for their memory", |it| {
        it.memory_gib_hours * 3600.0
    }),
    ("ebb_cold_starts", "Wakes for which a client had to wait", |it| it.cold_starts as f64),
    ("ebb_waits", "Requests, connections and calls that found no ready pod", |it| it.waits as f64),
];

/// In the OpenMetrics text format. `read` returns so many workloads after the given one.
pub(super) fn pieces(
    read: impl Fn(Option<&ObjectName>, usize) -> Vec<(ObjectName, SavingsReport)> + Clone,
) -> impl Iterator<Item = String> {
    FAMILIES.into_iter().flat_map(move |(family, help, value)| {
        let (read, mut after) = (read.clone(), None);
        let series = iter::from_fn(move || {
            let page = read(after.as_ref(), WORKLOADS_PER_PIECE);
            after = Some(page.last()?.0.clone());
            // A zero is written too, or else `increase` would miss the first count.
            let line = |(workload, savings): &(ObjectName, SavingsReport)| {
                let (kind, name) =
                    workload.name.split_once('/').unwrap_or(("function", &workload.name));
                let labels = format!(
                    r#"kind="{kind}",name="{name}",workload_namespace="{}""#,
                    workload.namespace
                );
                format!("{family}_total{{{labels}}} {}\n", (value(savings) * 1e3).round() / 1e3)
            };
            Some(page.iter().map(line).collect())
        });
        iter::once(format!("# HELP {family} {help}.\n# TYPE {family} counter\n")).chain(series)
    })
}
