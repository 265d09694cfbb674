//! Puts ebb's report of a function or a Service into words.

use serde_json::Value;

use crate::words::{holds, names, shown_name, span, text};

pub(crate) fn explain(report: &Value) -> String {
    let name = shown_name(report);
    let mut lines = vec![headline(report, &name)];
    let mut add = |label: &str, what: Option<String>| {
        lines.extend(what.map(|what| format!("  {label:10}{what}")))
    };
    add(
        "Fault:",
        report["reason"].as_str().map(|reason| format!("{reason}: {}", text(&report["message"]))),
    );
    for mistake in report["mistakes"].as_array().into_iter().flatten() {
        add("Mistake:", Some(text(mistake).to_owned()));
    }
    add("Waiting:", names(&report["waitingForMembers"]).map(|it| format!("for {it} to be ready")));
    let is_said =
        |delay: &&str| report["refusingPort"].is_u64() || text(&report["message"]).contains(delay);
    add(
        "Waiting:",
        report["waitingFor"].as_str().filter(|delay| !is_said(delay)).map(str::to_owned),
    );
    add("Port:", report["refusingPort"].as_u64().map(|port| format!("its pod is ready, but refuses connections on port {port}; is that the one it listens on?")));
    holds(report).for_each(|hold| add("Held by:", Some(hold)));
    add(
        "Sleeps:",
        report["sleepsInSeconds"]
            .as_u64()
            .map(|seconds| format!("in {}, if nothing uses it", span(seconds))),
    );
    add(
        "Wakes:",
        report["wakesAt"].as_str().map(|time| format!("at {time}, when its hours begin")),
    );
    let of_scaling = super::savings::lines(report).into_iter().chain(super::scaling::lines(report));
    for (label, line) in of_scaling.chain(super::wake_phases::lines(&report["lastWake"])) {
        add(label, Some(line));
    }
    for (label, line) in
        super::uses::lines(report["recentUses"].as_array().map_or(&[], Vec::as_slice))
    {
        add(label, Some(line));
    }
    add("Group:", report["group"].as_str().map(str::to_owned));
    add(
        "Lease:",
        report["lease"].as_str().map(|lease| {
            format!("{lease}, {}", lease_state_in_words(text(&report["leaseStanding"])))
        }),
    );
    add("Workload:", report["workload"].as_str().filter(|it| *it != name).map(str::to_owned));
    add(
        "Ports:",
        report["ports"]
            .as_array()
            .filter(|ports| !ports.is_empty())
            .map(|ports| ports_in_words(ports)),
    );
    add("URL:", report["url"].as_str().map(str::to_owned));
    lines.join("\n") + "\n"
}

fn headline(report: &Value, name: &str) -> String {
    let pods = format!("{} of {} pods ready", report["readyReplicas"], report["replicas"]);
    match text(&report["phase"]) {
        "asleep" if report["group"].is_string() => {
            format!("{name} is asleep with its group. A request to any member wakes them all.")
        }
        "refused" if name == text(&report["workload"]) => format!("ebb does not manage {name}."),
        "asleep" => format!("{name} is asleep, since nothing is using it. A request wakes it."),
        "invalid" => format!("{name} cannot be applied. What ran before carries on, with {pods}."),
        "adopting" => format!("{name} is being taken into ebb's path, with {pods}."),
        "leaving" => format!("{name} is being given back, with {pods}."),
        "refused" => format!("{name} is labelled, but ebb does not manage it."),
        "off" => format!("{name} is switched off."),
        phase => format!("{name} is {phase}, with {pods}."),
    }
}

fn ports_in_words(ports: &[Value]) -> String {
    let in_words = |port: &Value| {
        format!("{} ({})", port["port"], if port["http"] == true { "HTTP" } else { "TCP" })
    };
    Vec::from_iter(ports.iter().map(in_words)).join(", ")
}

fn lease_state_in_words(standing: &str) -> &'static str {
    match standing {
        "live" => "which is live; the function goes when it ends",
        "ended" => "which has ended, so the function is being deleted",
        "unknown" => "of which there is no record, so the function is left running",
        _ => "whose state this ebb does not know",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_awake_function_says_what_holds_it_and_what_ails_its_autoscaler() {
        let report = json!({
            "name": "web", "phase": "serving", "replicas": 2, "readyReplicas": 1, "heldBy": ["requests", "starting"],
            "openRequests": 3, "sleepsInSeconds": 90, "autoscalerProblem": "FailedGetResourceMetric: no metrics",
        });
        assert_eq!(
            super::explain(&report),
            "web is serving, with 1 of 2 pods ready.
  Held by:  open requests, streams or sockets (3)
  Held by:  a start or a rollout that is under way
  Sleeps:   in 1m30s, if nothing uses it
  HPA:      cannot scale it out. FailedGetResourceMetric: no metrics
"
        );
    }
}
