//! The lines of `ebb why` about what sleeping saves, what `ebb/idle: auto` has chosen, and what would have
//! happened to a workload that is only observed.

use serde_json::Value;

use crate::words::{hours, items, rough_span, time_asleep};

/// Each line comes with its label.
pub(super) fn lines(report: &Value) -> Vec<(&'static str, String)> {
    let mut lines = if report["autoIdle"].is_object() { of_auto(report) } else { Vec::new() };
    let (observation, savings) = (&report["observation"], &report["savings"]);
    if observation.is_object() {
        let would_have_saved = &observation["wouldHaveSaved"];
        let idle = if report["autoIdle"].is_object() {
            "auto".into()
        } else {
            rough_span(&observation["idleSeconds"])
        };
        let state = if observation["wouldBeAsleep"] == true { "asleep" } else { "awake" };
        lines.push(("Observed:", format!("with an idle time of {idle}, it would be {state} now")));
        lines.push(("", format!("it would have slept {}", sleep_in_words(would_have_saved))));
        lines.push((
            "",
            format!("cold starts that clients would have met: {}", would_have_saved["coldStarts"]),
        ));
    } else if savings["asleepSeconds"].as_u64() > Some(0) || savings["waits"].as_u64() > Some(0) {
        lines.push(("Saved:", format!("it has slept {}", sleep_in_words(savings))));
        lines.push((
            "",
            format!(
                "cold starts: {}; clients that had to wait: {}",
                savings["coldStarts"], savings["waits"]
            ),
        ));
    }
    lines
}

fn of_auto(report: &Value) -> Vec<(&'static str, String)> {
    let auto = &report["autoIdle"];
    let [idle, min, max] =
        ["idleSeconds", "minSeconds", "maxSeconds"].map(|key| rough_span(&auto[key]));
    let expected = items(&auto["expectedUses"]);
    let why = match (auto["isLearnt"] == true, expected) {
        (false, _) => "until ebb has seen two gaps between its uses",
        (true, []) if idle == min => {
            "since most gaps between its uses are too long to stay awake through"
        }
        (true, []) => "since the next use often comes within that time",
        (true, _) if idle == min => "since ebb can tell when it will next be used",
        (true, _) => "for the uses that ebb cannot foresee",
    };
    let mut lines = vec![("Idle:", format!("auto, from {min} to {max}; now {idle}, {why}"))];
    lines.extend(expected.iter().map(|it| {
        let [after, wakes] = ["afterSeconds", "wakesAfterSeconds"].map(|key| rough_span(&it[key]));
        ("Expects:", format!("a use {after} after the last, as in {}% of its recent gaps, so it is awake from {wakes} on", it["percentOfGaps"]))
    }));
    if auto["wakesInSeconds"].is_u64() && report["phase"] == "asleep" {
        lines.push((
            "Wakes:",
            format!("in {}, ahead of that use", rough_span(&auto["wakesInSeconds"])),
        ));
    }
    lines
}

fn sleep_in_words(savings: &Value) -> String {
    let [cpu, memory] = ["cpuHours", "memoryGibHours"].map(|key| hours(&savings[key]));
    let counted = rough_span(&savings["countedSeconds"]);
    format!(
        "{} of the last {counted}, and so given back {cpu} CPU-hours and {memory} GiB-hours",
        time_asleep(savings)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::cli::function::why::explain;

    #[test]
    fn a_learnt_period_is_explained_beside_what_it_has_saved() {
        let report = json!({
            "name": "cron", "phase": "asleep",
            "autoIdle": {"idleSeconds": 30, "minSeconds": 30, "maxSeconds": 3600, "isLearnt": true, "wakesInSeconds": 200,
                "expectedUses": [{"afterSeconds": 900, "percentOfGaps": 96, "wakesAfterSeconds": 882}]},
            "savings": {"countedSeconds": 7_210, "asleepSeconds": 6_130, "cpuHours": 0.851, "memoryGibHours": 0.0532, "coldStarts": 2, "waits": 3},
        });
        assert_eq!(
            explain(&report),
            "cron is asleep, since nothing is using it. A request wakes it.
  Idle:     auto, from 30s to 1h; now 30s, since ebb can tell when it will next be used
  Expects:  a use 15m after the last, as in 96% of its recent gaps, so it is awake from 14m42s on
  Wakes:    in 3m20s, ahead of that use
  Saved:    it has slept 1h42m (85%) of the last 2h, and so given back 0.85 CPU-hours and 0.053 GiB-hours
            cold starts: 2; clients that had to wait: 3
"
        );
    }
}
