//! Puts into words how a workload gets more than one pod.

use serde_json::Value;

use crate::words::span;

/// Each line has its label.
pub(super) fn lines(report: &Value) -> impl Iterator<Item = (&'static str, String)> {
    let scaling = &report["concurrency"];
    let limit = scaling["limit"].as_u64().map(|limit| format!(" (at most {limit})"));
    let load = scaling["target"].as_u64().map(|target| {
        let [requests, max] = ["requests", "maxReplicas"].map(|key| &scaling[key]);
        format!(
            "{requests} now, at {target} for each pod{}, on up to {max} pods",
            limit.unwrap_or_default()
        )
    });
    let shrinking = match (scaling["draining"].as_str(), scaling["scalesDownInSeconds"].as_u64()) {
        (Some(pod), _) => Some(format!("by pod {pod}, once its requests have ended")),
        (None, Some(0)) => Some("as soon as a pod can be drained".to_owned()),
        (None, seconds) => seconds.map(|it| format!("in {}, if its requests stay few", span(it))),
    };
    let failure =
        scaling["error"].as_str().map(|it| format!("no pod can be marked for removal: {it}"));
    let of_hpa =
        report["autoscalerProblem"].as_str().map(|it| format!("cannot scale it out. {it}"));
    [("Requests:", load), ("Shrinks:", shrinking), ("Fault:", failure), ("HPA:", of_hpa)]
        .into_iter()
        .filter_map(|(label, line)| Some((label, line?)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_workload_that_is_scaled_on_its_requests_shows_its_load_and_the_pod_that_goes_next() {
        let scaling = json!({"target": 10, "limit": 20, "maxReplicas": 5, "requests": 7, "scalesDownInSeconds": 0, "draining": "web-1"});
        assert_eq!(
            Vec::from_iter(super::lines(&json!({"concurrency": scaling}))),
            [
                ("Requests:", "7 now, at 10 for each pod (at most 20), on up to 5 pods".to_owned()),
                ("Shrinks:", "by pod web-1, once its requests have ended".to_owned())
            ]
        );
    }
}
