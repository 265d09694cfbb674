//! Keeps secrets out of a recording.

use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::api::{DELETION_COST, Outcome, Response, Verb};
use crate::etcd::{Change, Reply};
use crate::forecast::HISTORY;
use crate::sources::fission::{self, FUNCTION_CONTAINER_MARK};
use crate::sources::service;
use crate::{
    Answer, Call, Check, Client, Command, FollowConfig, Input, election, policy, yuanrong,
};

/// Replaces environment values, arguments, annotations, and the paths and user agents of requests, with keyed digests.
pub(super) struct Mask {
    keyed: Sha256,
}

/// What a part of an object holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Zone {
    Plain,
    /// Variables or headers, whose names stay readable.
    Pairs,
    Annotations,
    /// A probe's path, which can have a secret in its query.
    Path,
    Secret,
}

impl Mask {
    pub(super) fn new(key: [u8; 32]) -> Self {
        Self { keyed: Sha256::new_with_prefix(key) }
    }

    pub(super) fn input(&self, mut input: Input) -> Input {
        if let Input::Response { response, .. } = &mut input
            && let Response::Present(object)
            | Response::Deleted(object)
            | Response::Done(Outcome::Applied(Some(object))) = response
        {
            self.value(Arc::make_mut(&mut object.spec), Zone::Plain);
            let annotations = Arc::make_mut(&mut object.metadata.annotations).iter_mut();
            annotations.for_each(|(key, value)| self.annotation(key, value));
        }
        match &mut input {
            Input::Call { call, .. } => self.call(call),
            Input::Relayed { answer: Some(answer), .. } => self.answer(answer),
            Input::Etcd { reply: Reply::Page { entries, .. }, .. } => {
                entries.iter_mut().for_each(yuanrong::strip_secrets)
            }
            Input::Etcd { reply: Reply::Changes(changes), .. } => {
                for change in changes {
                    if let Change::Put(entry) = change {
                        yuanrong::strip_secrets(entry);
                    }
                }
            }
            _ => {}
        }
        input
    }

    pub(super) fn command(&self, mut command: Command) -> Command {
        if let Command::Request { request, .. } = &mut command
            && let Verb::Create { object: body } | Verb::Patch { patch: body, .. } =
                &mut request.verb
        {
            self.value(body, Zone::Plain);
        }
        match &mut command {
            Command::Relay { call, .. } => self.call(call),
            Command::Probe { check: Check::Http { path, headers }, .. } => {
                *path = self.path(path).into();
                headers.iter_mut().for_each(|(_, value)| self.text(value))
            }
            Command::Answer { answer, .. } => self.answer(answer),
            _ => {}
        }
        command
    }

    fn call(&self, call: &mut Call) {
        // A token stays equal to the annotation that it must match.
        if let Call::Forward { token: Some(token), .. }
        | Call::ForwardFrom { token: Some(token), .. } = call
        {
            self.text(token);
        }
        match call {
            Call::ForwardFrom { client, .. } | Call::Connect { client, .. } => self.client(client),
            Call::Traffic(report) => report.clients.iter_mut().for_each(|(_, it)| self.client(it)),
            _ => {}
        }
    }

    fn client(&self, client: &mut Client) {
        if let Some(request) = &mut client.request {
            self.text(&mut request.path);
            self.text(&mut request.agent);
        }
    }

    fn answer(&self, answer: &mut Answer) {
        let reports = match answer {
            Answer::Function(report) => vec![&mut report.policy],
            Answer::Service(report) => vec![&mut report.policy],
            Answer::Functions(page) => page.items.iter_mut().map(|it| &mut it.policy).collect(),
            Answer::Services { items, .. } => items.iter_mut().map(|it| &mut it.policy).collect(),
            _ => return,
        };
        for used in reports.into_iter().flat_map(|report| &mut report.recent_uses) {
            used.path.iter_mut().chain(&mut used.agent).for_each(|text| self.text(text));
        }
    }

    /// Goes by the names of fields, wherever they stand, so that an ill-formed spec is masked too.
    fn value(&self, value: &mut Value, zone: Zone) {
        match value {
            Value::Object(fields)
                if zone == Zone::Pairs
                    && fields.get("name").is_some_and(|name| name == FUNCTION_CONTAINER_MARK) => {}
            Value::Object(fields) => {
                for (key, value) in fields {
                    if let (Zone::Annotations, Value::String(text)) = (zone, &mut *value) {
                        self.annotation(key, text);
                        continue;
                    }
                    let zone = match (zone, key.as_str()) {
                        (Zone::Plain, "env" | "httpHeaders") => Zone::Pairs,
                        (Zone::Plain, "args" | "command") => Zone::Secret,
                        (Zone::Plain, "annotations") => Zone::Annotations,
                        (Zone::Plain, "path") if value.is_string() => Zone::Path,
                        // A label can be called `env`, and must still match a pod's.
                        (Zone::Plain, "labels" | "matchLabels" | "selector") => continue,
                        (Zone::Plain, _) | (Zone::Pairs, "name" | "valueFrom") => Zone::Plain,
                        _ => Zone::Secret,
                    };
                    self.value(value, zone);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item, zone)),
            _ if zone == Zone::Plain => {}
            Value::String(text) if zone == Zone::Path => *text = self.path(text),
            Value::String(text) => self.text(text),
            // A number here is a mistake, which any other number is too.
            Value::Number(number) => *number = 1.into(),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn annotation(&self, key: &str, text: &mut String) {
        // The core reads this one, and it holds a pod template.
        if key == fission::REVISIONS
            && let Ok(mut revisions @ Value::Object(_)) = serde_json::from_str(text)
        {
            self.value(&mut revisions, Zone::Plain);
            *text = revisions.to_string();
        } else if !is_own_annotation(key) {
            self.text(text);
        }
    }

    fn path(&self, whole: &str) -> String {
        let Some((path, query)) = whole.split_once('?') else { return whole.into() };
        let mut query = query.to_owned();
        self.text(&mut query);
        format!("{path}?{query}")
    }

    /// An empty value stays so, because the API server drops it.
    fn text(&self, text: &mut String) {
        if !text.is_empty() {
            *text = format!(
                "masked-{}",
                hex::encode(&self.keyed.clone().chain_update(&*text).finalize()[..8])
            );
        }
    }
}

fn is_own_annotation(key: &str) -> bool {
    fission::is_own_annotation(key)
        || fission::is_gateway_switch(key)
        || service::reads_annotation(key)
        || policy::keys::SHARED.contains(&key)
        || [FollowConfig::MANAGED_BY, DELETION_COST, HISTORY].contains(&key)
        || [
            yuanrong::IDLE_PODS,
            election::ETCD_REVISION,
            crate::leases::LEADER_ANNOTATION,
            crate::sources::named::ASKS_FOR_SERVICE,
        ]
        .contains(&key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(key: u8, mut value: Value) -> Value {
        Mask::new([key; 32]).value(&mut value, Zone::Plain);
        value
    }

    #[test]
    fn values_are_hidden_even_where_the_spec_is_ill_formed() {
        for spec in [
            json!({"containers": [{"env": [{"name": "A", "value": "MARKER"}], "args": ["MARKER"], "command": ["MARKER"]}]}),
            json!({"readinessProbe": {"httpGet": {"httpHeaders": [{"name": "authorization", "value": "MARKER"}]}}}),
            json!({"readinessProbe": {"httpGet": {"path": "/healthz?token=MARKER"}}}),
            json!({"template": {"metadata": {"annotations": {"note": "MARKER"}}}}),
            json!({"env": {"A": "MARKER"}, "args": "MARKER"}),
            json!({"env": ["A=MARKER", {"name": "PIN", "value": 31337}]}),
        ] {
            let text = masked(1, spec).to_string();
            assert!(!text.contains("MARKER") && !text.contains("31337"), "{text}");
        }
    }

    #[test]
    fn equal_values_stay_equal_under_one_key_only() {
        let [first, second] =
            [1, 2].map(|key| masked(key, json!({"args": ["a", "a", "b"]}))["args"].clone());
        assert!(first[0] == first[1] && first[0] != first[2] && first[0] != second[0]);
    }
}
