//! Reads what ebb has stored or answered, without its help.

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::etcd::Bytes;
use serde_json::Value;

use crate::model::Model;

pub(crate) fn election() -> ObjectName {
    ObjectName::new("ebb", "ebb")
}

/// The process that the election's Lease names.
pub(crate) fn leader(model: &Model) -> Option<u32> {
    holder(model.api.get(Kind::Lease, &election())?)
}

pub(crate) fn holder(lease: &Object) -> Option<u32> {
    lease.spec["holderIdentity"].as_str()?.split(['/', ' ']).nth(1)?.parse().ok()
}

/// The JSON in one of ebb's annotations, or null.
pub(crate) fn record(object: &Object, annotation: &str) -> Value {
    let text = object.metadata.annotations.get(annotation);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(crate) const EVENTS: &str = "/sn/lease/";

/// The ids and records of the leases in a transaction. A deletion's record is null.
pub(crate) fn lease_writes(
    writes: &[(Bytes, Option<Bytes>)],
) -> impl Iterator<Item = (&str, Value)> {
    writes.iter().filter_map(|(key, value)| {
        let id = str::from_utf8(&key.0).ok()?.strip_prefix("/ebb/leases/")?;
        Some((
            id,
            value
                .as_ref()
                .and_then(|value| serde_json::from_slice(&value.0).ok())
                .unwrap_or_default(),
        ))
    })
}

/// The ids whose events a transaction deletes.
pub(crate) fn consumed_events(writes: &[(Bytes, Option<Bytes>)]) -> impl Iterator<Item = &str> {
    writes.iter().filter_map(|(key, _)| str::from_utf8(&key.0).ok()?.strip_prefix(EVENTS))
}

pub(crate) struct PatState {
    pub(crate) required: usize,
    pub(crate) pods: Vec<String>,
    pub(crate) active: Vec<String>,
    pub(crate) marked: Vec<String>,
}

impl PatState {
    pub(crate) fn of(pat: &Object) -> Self {
        let pods = || pat.status["pat_pods"].as_array().into_iter().flatten();
        let name = |pod: &Value| pod["pat_pod_name"].as_str().map(str::to_owned);
        let marks = pat.metadata.annotations.get("patservice.cap.io/idle-pods");
        Self {
            required: serde::Deserialize::deserialize(&pat.spec["require_count"]).unwrap_or(0),
            pods: pods().filter_map(name).collect(),
            active: pods().filter(|pod| pod["status"] == "Active").filter_map(name).collect(),
            marked: marks
                .iter()
                .flat_map(|marks| marks.split_terminator(','))
                .map(str::to_owned)
                .collect(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.required == 0 && self.pods.is_empty()
    }
}

/// The names of the pods in a reply to the scheduler.
pub(crate) fn handed_out(reply: &str) -> Vec<String> {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    let pods = reply["patPods"].as_array().into_iter().flatten();
    pods.filter_map(|pod| pod["patPodName"].as_str().map(str::to_owned)).collect()
}
