//! The series that each function, each managed Service and each of their workloads has.
//!
//! Those of 10,000 functions come to 25 MB of text. So they are kept apart from the registry, which
//! writes all of its text at once, and are written a piece at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::iter;
use std::ops::Bound::{Excluded, Unbounded};
use std::rc::Rc;
use std::time::Duration;

use ebb_core::api::ObjectName;

const FUNCTIONS_PER_PIECE: usize = 100;
/// They end at 1 s, 2 s, 4 s and so on.
const BUCKETS: usize = 16;
const CLASSES: usize = 5;

#[derive(Clone, Default)]
pub(super) struct WorkloadMetrics(Rc<RefCell<BTreeMap<ObjectName, Counts>>>);

#[derive(Default)]
pub(super) struct Counts {
    pub(super) cold_starts: u64,
    pub(super) cold_start_errors: u64,
    pub(super) replicas: Option<u32>,
    /// The TCP connections that were refused, and those that were relayed.
    pub(super) connections: [u64; 2],
    answers: [u64; CLASSES],
    /// The time that all of those answers took together.
    answer_time: Duration,
    running: Option<Box<Histogram>>,
}

#[derive(Default)]
struct Histogram {
    sum: Duration,
    count: u64,
    within: [u64; BUCKETS],
}

struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    /// It is for Services, Deployments and StatefulSets, and not for functions.
    is_for_objects: bool,
    write: Writer,
}

type Writer = fn(&mut Lines<'_>, &Counts) -> fmt::Result;

const fn of_functions(
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    write: Writer,
) -> Family {
    Family { name, kind, help, is_for_objects: false, write }
}

const fn of_objects(
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    write: Writer,
) -> Family {
    Family { is_for_objects: true, ..of_functions(name, kind, help, write) }
}

const ANSWERS: Writer = |lines, counts| {
    let mut classes = (1..).zip(counts.answers);
    classes
        .try_for_each(|(class, count)| lines.counter(format_args!(r#",code="{class}xx""#), count))
};
const ANSWER_TIME: Writer = |lines, counts| match counts.answers.iter().sum::<u64>() {
    0 => Ok(()),
    count => lines.sum_and_count(counts.answer_time, count),
};
const CONNECTIONS: Writer = |lines, counts| {
    let mut outcomes = ["refused", "relayed"].into_iter().zip(counts.connections);
    outcomes.try_for_each(|(outcome, count)| {
        lines.counter(format_args!(r#",outcome="{outcome}""#), count)
    })
};
const REPLICAS: Writer =
    |lines, counts| counts.replicas.map_or(Ok(()), |count| lines.line("", format_args!(""), count));
const WAKES: Writer = |lines, counts| lines.counter(format_args!(""), counts.cold_starts);
const FAILED_WAKES: Writer =
    |lines, counts| lines.counter(format_args!(""), counts.cold_start_errors);
const RUNNING: Writer =
    |lines, counts| counts.running.as_ref().map_or(Ok(()), |it| lines.histogram(it));

const FAMILIES: [Family; 12] = [
    of_functions("ebb_gateway_requests", "counter", "Requests that the gateway answered", ANSWERS),
    of_functions(
        "ebb_function_response_seconds",
        "summary",
        "Time to the head of the response",
        ANSWER_TIME,
    ),
    of_functions("ebb_function_replicas", "gauge", "Pods that the function asks for", REPLICAS),
    of_functions("fission_function_cold_starts", "counter", "Starts from no pod", WAKES),
    of_functions("fission_function_cold_start_errors", "counter", "Failed starts", FAILED_WAKES),
    of_functions(
        "fission_function_running_seconds",
        "histogram",
        "Time from first pod to sleep",
        RUNNING,
    ),
    of_objects("ebb_service_requests", "counter", "Requests on a Service's HTTP ports", ANSWERS),
    of_objects(
        "ebb_service_response_seconds",
        "summary",
        "Time to the head of the response",
        ANSWER_TIME,
    ),
    of_objects(
        "ebb_service_connections",
        "counter",
        "Connections on a Service's other ports",
        CONNECTIONS,
    ),
    of_objects("ebb_workload_replicas", "gauge", "Pods that the workload asks for", REPLICAS),
    of_objects("ebb_workload_wakes", "counter", "Starts from no pod", WAKES),
    of_objects("ebb_workload_wake_errors", "counter", "Failed starts", FAILED_WAKES),
];

impl WorkloadMetrics {
    pub(super) fn count(&self, function: &ObjectName, change: impl FnOnce(&mut Counts)) {
        change(self.0.borrow_mut().entry(function.clone()).or_default());
    }

    pub(super) fn count_if_known(
        &self,
        function: &ObjectName,
        change: impl FnOnce(&mut Counts),
    ) -> Option<()> {
        self.0.borrow_mut().get_mut(function).map(change)
    }

    pub(super) fn forget(&self, function: &ObjectName) {
        self.0.borrow_mut().remove(function);
    }

    /// In the OpenMetrics text format. The counts may change between pieces.
    pub(super) fn pieces(self) -> impl Iterator<Item = String> {
        FAMILIES.iter().flat_map(move |family| {
            let table = self.0.clone();
            let mut after = Unbounded;
            let series = iter::from_fn(move || {
                let table = table.borrow();
                let mut text = String::new();
                let rest = table.range((after.clone(), Unbounded));
                let mut last = None;
                for (function, counts) in rest.take(FUNCTIONS_PER_PIECE) {
                    let mut lines = Lines { text: &mut text, name: family.name, function };
                    if function.name.contains('/') == family.is_for_objects {
                        (family.write)(&mut lines, counts).expect("a string takes any text");
                    }
                    last = Some(function);
                }
                after = Excluded(last?.clone());
                Some(text)
            });
            let Family { name, kind, help, .. } = family;
            iter::once(format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n")).chain(series)
        })
    }
}

impl Counts {
    pub(super) fn answered(&mut self, status: u16, took: Duration) {
        self.answer_time = self.answer_time.saturating_add(took);
        self.answers[usize::from(status / 100).clamp(1, CLASSES) - 1] += 1;
    }

    pub(super) fn ran(&mut self, span: Duration) {
        let Histogram { sum, count, within } = &mut **self.running.get_or_insert_default();
        *sum = sum.saturating_add(span);
        *count += 1;
        for (power, within) in within.iter_mut().enumerate() {
            *within += u64::from(span <= Duration::from_secs(1 << power));
        }
    }
}

/// One function's part of a family. Its names are Kubernetes's, and need no escaping.
struct Lines<'a> {
    text: &'a mut String,
    name: &'static str,
    function: &'a ObjectName,
}

impl Lines<'_> {
    fn counter(&mut self, labels: fmt::Arguments<'_>, count: u64) -> fmt::Result {
        if count == 0 { Ok(()) } else { self.line("_total", labels, count) }
    }

    fn sum_and_count(&mut self, sum: Duration, count: u64) -> fmt::Result {
        self.line("_sum", format_args!(""), sum.as_secs_f64())?;
        self.line("_count", format_args!(""), count)
    }

    fn histogram(&mut self, Histogram { sum, count, within }: &Histogram) -> fmt::Result {
        self.sum_and_count(*sum, *count)?;
        for (power, count) in within.iter().enumerate() {
            self.line("_bucket", format_args!(r#",le="{}.0""#, 1 << power), count)?;
        }
        self.line("_bucket", format_args!(r#",le="+Inf""#), count)
    }

    fn line(
        &mut self,
        part: &str,
        labels: fmt::Arguments<'_>,
        value: impl fmt::Display,
    ) -> fmt::Result {
        let family = self.name;
        let ObjectName { namespace, name, .. } = self.function;
        match name.split_once('/') {
            Some((kind, name)) => {
                writeln!(
                    self.text,
                    r#"{family}{part}{{kind="{kind}",name="{name}",workload_namespace="{namespace}"{labels}}} {value}"#
                )
            }
            None => writeln!(
                self.text,
                r#"{family}{part}{{function_name="{name}",function_namespace="{namespace}"{labels}}} {value}"#
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_functions_are_each_written_once_in_small_pieces() {
        let metrics = WorkloadMetrics::default();
        for number in 0..10_000 {
            metrics
                .count(&ObjectName::new("team", format!("f{number}")), |it| it.ran(Duration::ZERO));
        }
        let pieces = metrics.pieces().inspect(|piece| assert!(piece.len() < 256 << 10));
        assert_eq!(pieces.map(|piece| piece.matches("+Inf").count()).sum::<usize>(), 10_000);
    }

    #[test]
    fn buckets_add_up_and_a_counter_appears_with_its_first_count() {
        let metrics = WorkloadMetrics::default();
        metrics.count(&ObjectName::new("team", "web"), |counts| {
            [200, 204, 999]
                .into_iter()
                .for_each(|status| counts.answered(status, Duration::from_millis(500)));
            [2_000, 2_500, 40_000_000]
                .into_iter()
                .for_each(|it| counts.ran(Duration::from_millis(it)));
        });
        let labels = r#"function_name="web",function_namespace="team""#;
        let text = String::from_iter(metrics.pieces()).replace(labels, "…");
        for line in [
            r#"ebb_gateway_requests_total{…,code="2xx"} 2"#,
            r#"ebb_gateway_requests_total{…,code="5xx"} 1"#,
            "ebb_function_response_seconds_sum{…} 1.5",
            "fission_function_running_seconds_sum{…} 40004.5",
            "fission_function_running_seconds_count{…} 3",
            r#"fission_function_running_seconds_bucket{…,le="1.0"} 0"#,
            r#"fission_function_running_seconds_bucket{…,le="2.0"} 1"#,
            r#"fission_function_running_seconds_bucket{…,le="32768.0"} 2"#,
            r#"fission_function_running_seconds_bucket{…,le="+Inf"} 3"#,
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in {text}");
        }
        assert_eq!(text.matches("_total").count(), 2);
    }
}
