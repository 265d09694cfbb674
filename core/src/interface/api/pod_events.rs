//! Picks, from a pod's Events, the one that says why it does not start.
//!
//! Events can quote a container's command line and output, so only those of known kinds are kept.

use serde::Deserialize;
use serde_json::json;

use super::{Object, Version};

/// What the kubelet reports, and nowhere else, while it cannot prepare a pod.
const OF_PREPARATION: [&str; 6] = [
    "FailedAttachVolume",
    "FailedCreatePodContainer",
    "FailedCreatePodSandBox",
    "FailedMapVolume",
    "FailedMount",
    "NetworkNotReady",
];

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Event>>,
}

#[derive(Deserialize)]
struct Event {
    metadata: Metadata,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: Version,
}

/// The result has the Event's `reason` and `message` in its status.
pub(super) fn decode(body: &[u8]) -> serde_json::Result<Option<Object>> {
    let mut events = serde_json::from_slice::<List>(body)?.items.unwrap_or_default();
    // The scheduler's word can arrive after the kubelet's first.
    events.retain(|event| event.reason != "Scheduled");
    events.sort_by_key(|event| event.metadata.resource_version);
    // Any later Event shows that the kubelet has got past the failure.
    let stuck = events.last().filter(|event| OF_PREPARATION.contains(&&*event.reason));
    let killed_by_probe =
        |event: &&Event| event.reason == "Killing" && event.message.contains(" probe");
    Ok(stuck.or_else(|| events.iter().rfind(killed_by_probe)).map(|event| Object {
        status: json!({"reason": event.reason, "message": event.message}).into(),
        ..Object::default()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(events: &[(&str, &str)]) -> Option<String> {
        let event = |(version, (reason, message)): (usize, &(&str, &str))| json!({"metadata": {"resourceVersion": version.to_string()}, "reason": reason, "message": message});
        let list = json!({"items": Vec::from_iter(events.iter().enumerate().map(event).rev())});
        let object = decode(list.to_string().as_bytes()).unwrap()?;
        Some(object.status["message"].as_str().unwrap().to_owned())
    }

    #[test]
    fn a_failure_counts_until_the_kubelet_gets_further() {
        let failed = ("FailedMount", "no volume");
        assert_eq!(picked(&[failed, ("Scheduled", "")]).as_deref(), Some("no volume"));
        assert_eq!(picked(&[failed, ("Pulling", "")]), None);
    }

    #[test]
    fn what_a_probe_or_a_hook_printed_is_never_kept() {
        assert_eq!(picked(&[("Unhealthy", "MARKER"), ("FailedPostStartHook", "MARKER")]), None);
    }
}
