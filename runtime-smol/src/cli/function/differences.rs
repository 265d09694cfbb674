//! Says what an update changes in a Function, in terms of the flags of `ebb run` where it can.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::words::{span, text};

const ANNOTATIONS: &str = "/metadata/annotations";
const CONTAINER: &str = "/spec/podspec/containers/0";
const STRATEGY: &str = "/spec/InvokeStrategy/ExecutionStrategy";

/// The settings whose values may be printed: a name, and a JSON pointer in two parts.
const SHOWN: [(&str, &str, &str); 25] = [
    ("--image", CONTAINER, "/image"),
    ("--port", CONTAINER, "/ports/0/containerPort"),
    ("--ready-path", CONTAINER, "/readinessProbe/httpGet/path"),
    ("--idle", "/spec", "/idletimeout"),
    ("--idle", ANNOTATIONS, "/ebb~1idle"),
    ("--idle-min", ANNOTATIONS, "/ebb~1idle-min"),
    ("--idle-max", ANNOTATIONS, "/ebb~1idle-max"),
    ("--mode", ANNOTATIONS, "/ebb~1mode"),
    ("--timeout", "/spec", "/functionTimeout"),
    ("--min", STRATEGY, "/MinScale"),
    ("--max", STRATEGY, "/MaxScale"),
    ("--cpu", "/spec/resources", "/requests/cpu"),
    ("--memory", "/spec/resources", "/limits/memory"),
    ("--service-account-token", "/spec/podspec", "/automountServiceAccountToken"),
    ("--lease", "/metadata/labels", "/ebb~1lease"),
    ("ebb/expose", ANNOTATIONS, "/ebb~1expose"),
    ("--ignore", ANNOTATIONS, "/ebb~1ignore"),
    ("--waiting-page", ANNOTATIONS, "/ebb~1waiting-page"),
    ("--awake", ANNOTATIONS, "/ebb~1awake"),
    ("--group", ANNOTATIONS, "/ebb~1group"),
    ("--needs", ANNOTATIONS, "/ebb~1needs"),
    ("--needs-before", ANNOTATIONS, "/ebb~1needs-before"),
    ("--concurrency", ANNOTATIONS, "/ebb~1concurrency"),
    ("--concurrency-limit", ANNOTATIONS, "/ebb~1concurrency-limit"),
    ("--scale-down-delay", ANNOTATIONS, "/ebb~1scale-down-delay"),
];

/// The lists of which each item has a name. A variable's value may be a secret.
const LISTED: [(&str, &str, &str); 3] = [
    ("--env", CONTAINER, "/env"),
    ("--secret", "/spec", "/secrets"),
    ("--pull-secret", "/spec/podspec", "/imagePullSecrets"),
];

#[derive(PartialEq)]
enum Setting {
    Shown(String),
    Hidden(Value),
}

/// One line for each setting that is added, changed or dropped.
pub(super) fn between(before: &Value, after: &Value) -> String {
    let before = settings(before.clone());
    let after = settings(after.clone());
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let line = |name: &String| {
        let (verb, values) = match (before.get(name), after.get(name)) {
            (old, new) if old == new => return None,
            (Some(Setting::Shown(old)), Some(Setting::Shown(new))) => {
                ("changed", format!(" {old} -> {new}"))
            }
            (Some(Setting::Shown(old)), None) => ("dropped", format!(" {old}")),
            (None, Some(Setting::Shown(new))) => ("added", format!(" {new}")),
            (None, _) => ("added", String::new()),
            (_, None) => ("dropped", String::new()),
            _ => ("changed", String::new()),
        };
        Some(format!("  {verb:9}{}\n", format!("{name}{values}").replace(char::is_control, " ")))
    };
    names.into_iter().filter_map(line).collect()
}

fn settings(mut function: Value) -> BTreeMap<String, Setting> {
    let mut take = |parent: &str, field: &str| {
        function.pointer_mut(&format!("{parent}{field}")).map(Value::take).unwrap_or_default()
    };
    let mut settings = BTreeMap::new();
    for (name, parent, field) in SHOWN {
        let shown = match take(parent, field) {
            Value::Null => continue,
            Value::String(text) => text,
            other => match other.as_u64() {
                Some(seconds) if matches!(name, "--idle" | "--timeout") => span(seconds),
                _ => other.to_string(),
            },
        };
        settings.insert(name.to_owned(), Setting::Shown(shown));
    }
    for (flag, parent, field) in LISTED {
        for item in take(parent, field).as_array().into_iter().flatten() {
            settings
                .insert(format!("{flag} {}", text(&item["name"])), Setting::Hidden(item.clone()));
        }
    }
    let token = take(ANNOTATIONS, "/ebb~1token-sha256");
    let container = take(CONTAINER, "");
    let pod = take("/spec/podspec", "");
    let protocol = take(ANNOTATIONS, "/ebb~1protocol");
    let mut rest = vec![("its token".to_owned(), token), ("--h2c".to_owned(), protocol)];
    for (owner, fields) in
        [("its container's", container), ("its pod's", pod), ("its", take("/spec", ""))]
    {
        let fields = fields.as_object().into_iter().flatten();
        rest.extend(fields.map(|(key, value)| (format!("{owner} {key}"), value.clone())));
    }
    let rest = rest.into_iter().filter(|(_, value)| !is_empty(value));
    settings.extend(rest.map(|(name, value)| (name, Setting::Hidden(value))));
    settings
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
        other => other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn what_is_changed_and_dropped_is_named_and_no_variable_or_argument_is_quoted() {
        let variable = |name, value| json!({"name": name, "value": value});
        let before = json!({"spec": {"idletimeout": 60, "secrets": [{"name": "db"}], "podspec": {"containers": [
            {"image": "app:1", "args": ["MARKER"], "env": [variable("A", "MARKER"), variable("B", "MARKER")]}
        ]}}});
        let after = json!({"metadata": {"annotations": {"ebb/concurrency-limit": "2"}}, "spec": {"idletimeout": 90, "podspec": {"containers": [
            {"image": "app:2", "env": [variable("A", "MARKER 2"), variable("C", "MARKER")]}
        ]}}});
        let expected = [
            "  added    --concurrency-limit 2",
            "  changed  --env A",
            "  dropped  --env B",
            "  added    --env C",
            "  changed  --idle 1m -> 1m30s",
            "  changed  --image app:1 -> app:2",
            "  dropped  --secret db",
            "  dropped  its container's args",
        ];
        assert_eq!(Vec::from_iter(super::between(&before, &after).lines()), expected);
    }
}
