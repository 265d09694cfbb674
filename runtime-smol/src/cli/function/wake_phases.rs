//! Puts into words where the time of a workload's last wake has gone, and what slows its start.

use serde_json::Value;

use crate::words::text;

/// Each line has its label.
pub(super) fn lines(wake: &Value) -> Vec<(&'static str, String)> {
    let phases = ["scalingMillis", "startingMillis", "probingMillis"].map(|key| wake[key].as_f64());
    let [Some(scaling), Some(starting), Some(probing)] = phases.map(|it| Some(it? / 1000.0)) else {
        return Vec::new();
    };
    let whole = scaling + starting + probing;
    let by =
        if wake["isProbedEarly"] == true { ", which ebb ran ahead of the kubelet" } else { "" };
    let phases = format!(
        "in {whole:.2}s: {scaling:.2}s to scale up, {starting:.2}s until its pod ran, {probing:.2}s to pass its probes{by}"
    );
    let slowdowns = wake["slowdowns"].as_array().into_iter().flatten();
    let slowdowns = slowdowns.map(|it| ("Slowed:", in_words(text(it)).to_owned()));
    [("Woke:", phases)].into_iter().chain(slowdowns).collect()
}

fn in_words(slowdown: &str) -> &str {
    match slowdown {
        "pullsAlways" => "by imagePullPolicy: Always, which asks the registry at each start",
        "volumes" => {
            "by its volumes; the service account's token is one, unless automountServiceAccountToken is false"
        }
        "initContainers" => "by its init containers, which start one after another",
        "kubeletsProbe" => {
            "by an exec or HTTPS probe, which only the kubelet runs; lower its periodSeconds"
        }
        "readinessGates" => "by its readiness gates, for which ebb must wait",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_wake_is_told_phase_by_phase_with_what_has_slowed_it() {
        let wake = json!({"scalingMillis": 10, "startingMillis": 900, "probingMillis": 1500, "slowdowns": ["pullsAlways"]});
        let lines = super::lines(&wake);
        assert_eq!(
            lines[0].1,
            "in 2.41s: 0.01s to scale up, 0.90s until its pod ran, 1.50s to pass its probes"
        );
        assert!(lines[1].1.contains("imagePullPolicy: Always"));
    }
}
