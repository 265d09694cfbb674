use std::io::{BufRead, BufReader, Seek, SeekFrom};

use serde_json::Value;

use super::kube::cluster_file;
use super::{pause, until};

/// One service account's requests, as the API server logged them.
pub(crate) struct Audit {
    user: String,
    offset: u64,
}

impl Audit {
    /// Begins now.
    pub(crate) fn new(user: String) -> Self {
        Self { user, offset: std::fs::metadata(cluster_file("log/audit.jsonl")).unwrap().len() }
    }

    pub(crate) fn entries(&self) -> Vec<Value> {
        let mut log = BufReader::new(std::fs::File::open(cluster_file("log/audit.jsonl")).unwrap());
        log.seek(SeekFrom::Start(self.offset)).unwrap();
        let lines = log.lines().map(Result::unwrap).filter(|line| line.contains(&self.user));
        lines.filter_map(|line| serde_json::from_str(&line).ok()).collect()
    }

    /// Such as `patch deployments/scale 200`.
    pub(crate) fn requests(&self) -> Vec<String> {
        let describe = |entry: &Value| {
            let target = ["resource", "subresource"].map(|part| entry["objectRef"][part].as_str());
            let target = target.into_iter().flatten().collect::<Vec<_>>().join("/");
            format!(
                "{} {target} {}",
                entry["verb"].as_str().unwrap(),
                entry["responseStatus"]["code"]
            )
        };
        self.entries().iter().map(describe).collect()
    }

    pub(crate) fn besides(&self, verbs: &[&str]) -> Vec<String> {
        self.requests()
            .into_iter()
            .filter(|request| !verbs.iter().any(|verb| request.starts_with(verb)))
            .collect()
    }

    pub(crate) fn writes(&self) -> Vec<String> {
        self.besides(&["get", "list", "watch"])
    }

    /// Waits for two seconds without a write. One that a kill cuts off would be logged after the kill,
    /// as if the next process had made it.
    pub(crate) fn await_silence(&self) {
        until("the writes to end", || {
            let before = self.writes().len();
            pause(2);
            self.writes().len() == before
        });
    }
}
