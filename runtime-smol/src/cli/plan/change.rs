//! Shows one planned write as a diff.

use std::collections::BTreeSet;
use std::fmt;

use ebb_core::api::{Kind, Name};
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Write {
    pub(super) verb: &'static str,
    pub(super) kind: Kind,
    pub(super) namespace: Name,
    pub(super) name: Name,
    pub(super) changes: Vec<Change>,
    /// Each as `namespace/name`.
    pub(super) ends_pods: Vec<String>,
}

/// Null stands for absent.
#[derive(Serialize)]
pub(super) struct Change {
    /// A JSON pointer.
    pub(super) path: String,
    before: Value,
    after: Value,
}

pub(super) fn changes(path: &str, before: &Value, after: &Value) -> Vec<Change> {
    let is =
        |form: fn(&Value) -> bool| [before, after].iter().all(|side| form(side) || side.is_null());
    if before == after {
        Vec::new()
    } else if is(Value::is_object) {
        let keys =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|side| side.keys());
        let within = |key: &String| {
            let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            changes(&path, &before[key], &after[key])
        };
        BTreeSet::from_iter(keys).into_iter().flat_map(within).collect()
    } else if is(Value::is_array) {
        let length = [before, after].into_iter().filter_map(Value::as_array).map(Vec::len).max();
        let within =
            |index: usize| changes(&format!("{path}/{index}"), &before[index], &after[index]);
        (0..length.unwrap_or(0)).flat_map(within).collect()
    } else {
        vec![Change { path: path.to_owned(), before: before.clone(), after: after.clone() }]
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {} {}/{}", self.verb, self.kind, self.namespace, self.name)?;
        for Change { path, before, after } in &self.changes {
            let path = path.replace("~1", "/").replace("~0", "~");
            for (sign, value) in [('-', before), ('+', after)].iter().filter(|it| !it.1.is_null()) {
                writeln!(f, "  {sign} {}: {value}", path.escape_debug())?;
            }
        }
        self.ends_pods.iter().try_for_each(|pod| writeln!(f, "  ! this ends the pod {pod}"))?;
        writeln!(f)
    }
}
