//! Describes a change to one object, with its state before and after.

use ebb_core::api::{Kind, Object, ObjectName};

/// One write to the API server's store.
pub(crate) struct Change {
    pub(crate) version: u64,
    pub(crate) kind: Kind,
    pub(crate) name: ObjectName,
    pub(crate) before: Option<Object>,
    pub(crate) after: Option<Object>,
}

impl Change {
    /// The object as it is, or as it last was.
    pub(crate) fn object(&self) -> &Object {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an object on one side")
    }

    /// A workload's count before and after, if it changed.
    pub(crate) fn scaling(&self) -> Option<(u64, u64)> {
        let counts = self.before.as_ref().map(replicas).zip(self.after.as_ref().map(replicas));
        counts.filter(|(before, after)| is_workload(self.kind) && before != after)
    }

    /// Whether a CronJob is suspended now, if that has changed.
    pub(crate) fn suspension(&self) -> Option<bool> {
        let [before, after] =
            [&self.before, &self.after].map(|it| Some(it.as_ref()?.spec["suspend"] == true));
        after.filter(|&after| before == Some(!after))
    }

    /// Whether it may change which workloads are scaled on their requests. `is_any_scaled` is whether some ever were.
    pub(crate) fn bears_on_scaling(&self, is_any_scaled: bool) -> bool {
        let mut keys = self.object().metadata.annotations.keys();
        (is_any_scaled && !matches!(self.kind, Kind::Pod | Kind::EndpointSlice | Kind::Lease))
            || keys.any(|key| key.starts_with("ebb/concurrency"))
    }

    /// Whether a pod has been marked as being deleted.
    pub(crate) fn terminates(&self) -> bool {
        let [before, after] = [&self.before, &self.after]
            .map(|it| it.as_ref().map(|it| it.metadata.deletion_timestamp.is_some()));
        self.kind == Kind::Pod && (before, after) == (Some(false), Some(true))
    }

    /// Whether a workload got another pod template.
    pub(crate) fn rolls(&self) -> bool {
        match (self.kind, &self.before, &self.after) {
            (Kind::Deployment | Kind::StatefulSet, Some(before), Some(after)) => {
                !same_template(before, after)
            }
            _ => false,
        }
    }
}

pub(crate) fn is_workload(kind: Kind) -> bool {
    matches!(kind, Kind::Deployment | Kind::StatefulSet)
}

pub(crate) fn replicas(deployment: &Object) -> u64 {
    deployment.spec["replicas"].as_u64().unwrap_or(0)
}

pub(crate) fn same_template(left: &Object, right: &Object) -> bool {
    std::sync::Arc::ptr_eq(&left.spec, &right.spec)
        || left.spec["template"] == right.spec["template"]
}
