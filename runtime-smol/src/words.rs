//! Puts the parts of a workload's report into words, alike for the command line and for the status page.

use std::time::Duration;

use serde_json::Value;

/// Reads as in `3d` or `1h30m`, with no unit above a day.
pub(crate) fn span(seconds: u64) -> String {
    const DAY: u64 = 24 * 3600;
    let days = (seconds >= DAY).then(|| format!("{}d", seconds / DAY));
    let rest = (!seconds.is_multiple_of(DAY) || seconds == 0)
        .then(|| humantime::format_duration(Duration::from_secs(seconds % DAY)));
    days.into_iter().chain(rest.map(|it| it.to_string().replace(' ', ""))).collect()
}

/// The same for a field in seconds, with no more than its two largest units.
pub(crate) fn rough_span(seconds: &Value) -> String {
    let seconds = seconds.as_u64().unwrap_or(0);
    let unit = match seconds {
        ..3_600 => 1,
        3_600..86_400 => 60,
        _ => 3_600,
    };
    span(seconds - seconds % unit)
}

/// Reads as in `14h2m (93%)`.
pub(crate) fn time_asleep(savings: &Value) -> String {
    let [asleep, counted] =
        ["asleepSeconds", "countedSeconds"].map(|key| savings[key].as_u64().unwrap_or(0));
    format!(
        "{} ({}%)",
        rough_span(&savings["asleepSeconds"]),
        asleep.saturating_mul(100) / counted.max(1)
    )
}

/// A small number of CPU or memory hours keeps two digits that count.
pub(crate) fn hours(amount: &Value) -> String {
    match amount.as_f64().unwrap_or(0.0) {
        0.0 => "0".into(),
        amount @ ..0.01 => format!("{amount:.4}"),
        amount @ ..0.1 => format!("{amount:.3}"),
        amount @ ..100.0 => format!("{amount:.2}"),
        amount => format!("{amount:.0}"),
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn names(list: &Value) -> Option<String> {
    Some(Vec::from_iter(list.as_array()?.iter().map(text)).join(", "))
}

pub(crate) fn is_service(report: &Value) -> bool {
    report["ports"].is_array()
}

pub(crate) fn shown_name(report: &Value) -> String {
    let name = text(&report["name"]);
    if is_service(report) && !name.contains('/') {
        format!("service/{name}")
    } else {
        name.to_owned()
    }
}

/// What keeps the workload awake.
pub(crate) fn holds(report: &Value) -> impl Iterator<Item = String> {
    items(&report["heldBy"]).iter().map(|hold| hold_in_words(text(hold), report))
}

fn hold_in_words(hold: &str, report: &Value) -> String {
    match hold {
        "callers" => format!("callers who wait for it ({})", report["waitingCallers"]),
        "requests" => format!("open requests, streams or sockets ({})", report["openRequests"]),
        "minScale" => "its minimum scale".into(),
        "recentUse" => "its idle time, which has not passed since its last use".into(),
        "routerAddress" => {
            "a router, which may still hold its address (--router-address-ttl)".into()
        }
        "directTraffic" => "connections that can reach its pods without passing through ebb".into(),
        "contested" => "another program, which has undone its last sleep".into(),
        "hours" => format!("its hours (ebb/awake), until {}", text(&report["awakeUntil"])),
        "awakeUntil" => {
            format!("`ebb wake --for` (ebb/awake-until), until {}", text(&report["awakeUntil"]))
        }
        "group" => format!(
            "its group, for the sake of {}",
            names(&report["heldByMembers"]).unwrap_or_default()
        ),
        "mistake" => "that mistake, until it is mended".into(),
        "expectedUse" => "a use that ebb/idle: auto expects about now".into(),
        "observed" => "ebb/mode: observe, with which ebb never puts it to sleep".into(),
        "starting" => "a start or a rollout that is under way".into(),
        "brokenView" => "ebb's view of the cluster, which is incomplete; see its log".into(),
        other => other.into(),
    }
}
