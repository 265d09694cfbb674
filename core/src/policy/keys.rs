//! The labels and annotations that ebb knows, so that a misspelt or misplaced one can be reported.

use super::Mistake;
use crate::api::Metadata;

pub(crate) const SLEEP: &str = "ebb/sleep";
pub(super) const IDLE: &str = "ebb/idle";
pub(super) const IDLE_MIN: &str = "ebb/idle-min";
pub(super) const IDLE_MAX: &str = "ebb/idle-max";
pub(super) const MODE: &str = "ebb/mode";
pub(super) const IDLE_CONNECTIONS: &str = "ebb/idle-connections";
pub(super) const IGNORE: &str = "ebb/ignore";
pub(super) const WAITING_PAGE: &str = "ebb/waiting-page";
pub(super) const AWAKE: &str = "ebb/awake";
pub(super) const AWAKE_UNTIL: &str = "ebb/awake-until";
pub(crate) const GROUP: &str = "ebb/group";
pub(super) const NEEDS: &str = "ebb/needs";
pub(super) const NEEDS_BEFORE: &str = "ebb/needs-before";

pub(super) const EARLY_PROBES: &str = "ebb/early-probes";
pub(super) const CONCURRENCY: &str = "ebb/concurrency";
pub(super) const CONCURRENCY_LIMIT: &str = "ebb/concurrency-limit";
pub(super) const MIN_REPLICAS: &str = "ebb/min-replicas";
pub(super) const MAX_REPLICAS: &str = "ebb/max-replicas";
pub(super) const SCALE_DOWN_DELAY: &str = "ebb/scale-down-delay";

/// The annotations that can stand on any workload, and on a namespace.
pub(crate) const SHARED: [&str; 18] = [
    IDLE,
    IDLE_MIN,
    IDLE_MAX,
    MODE,
    IDLE_CONNECTIONS,
    IGNORE,
    WAITING_PAGE,
    AWAKE,
    AWAKE_UNTIL,
    GROUP,
    NEEDS,
    NEEDS_BEFORE,
    EARLY_PROBES,
    CONCURRENCY,
    CONCURRENCY_LIMIT,
    MIN_REPLICAS,
    MAX_REPLICAS,
    SCALE_DOWN_DELAY,
];

/// Those that users put on a Service or a Function alone.
const OF_ONE_KIND: [&str; 7] = [
    "ebb/bypass-network-policy",
    "ebb/expose",
    "ebb/protocol",
    "ebb/service",
    "ebb/start-timeout",
    "ebb/target",
    "ebb/token-sha256",
];

const LABELS: [&str; 2] = [SLEEP, "ebb/lease"];

/// ebb or its chart writes these, so nobody is advised to.
const INTERNAL: [&str; 11] = [
    "ebb/added-key",
    "ebb/api",
    "ebb/applied",
    "ebb/asleep",
    "ebb/fence",
    "ebb/function-uid",
    "ebb/history",
    "ebb/managed-by",
    "ebb/proxied",
    "ebb/revisions",
    "ebb/token-secret",
];

/// Finds the keys that begin with `ebb/`, and that have no effect where they stand.
pub(super) fn mistakes(metadata: &Metadata, is_namespace: bool) -> impl Iterator<Item = Mistake> {
    let annotations = metadata.annotations.keys().map(|key| (key, "annotation"));
    let all = annotations.chain(metadata.labels.keys().map(|key| (key, "label")));
    all.filter(|(key, _)| key.starts_with("ebb/") && !INTERNAL.contains(&key.as_str())).filter_map(
        move |(key, place)| {
            let nearest = nearest(key);
            let right_place = if LABELS.contains(&nearest) { "label" } else { "annotation" };
            let flaw = if nearest != key {
                format!("is unknown; did you mean the {right_place} {nearest}?")
            } else if place != right_place {
                format!("has no effect; it must be one of the {right_place}s")
            } else if is_namespace && (nearest == SLEEP || OF_ONE_KIND.contains(&nearest)) {
                "has no effect; it cannot be a default".to_owned()
            } else {
                return None;
            };
            let owner = if is_namespace { "its namespace's" } else { "its" };
            let message = format!("{owner} {place} {key} {flaw}").into();
            Some(Mistake { key: nearest, message, is_unreadable: false })
        },
    )
}

fn nearest(key: &str) -> &'static str {
    let key = key.to_lowercase();
    let known = SHARED.into_iter().chain(OF_ONE_KIND).chain(LABELS);
    let likeness = |known: &str| strsim::jaro_winkler(&key["ebb/".len()..], &known["ebb/".len()..]);
    known.max_by(|left, right| likeness(left).total_cmp(&likeness(right))).unwrap_or(IDLE)
}
