//! Describes a change to one object, with its state before and after.

use std::sync::Arc;

use ebb_core::api::{Kind, Object, ObjectName};

/// One write to the API server's store.
pub(crate) struct Change {
    pub(crate) version: u64,
    pub(crate) kind: Kind,
    pub(crate) name: ObjectName,
    pub(crate) before: Option<Object>,
    pub(crate) after: Option<Object>,
    /// Many observers ask for these two, so they are worked out once.
    scaling: Option<(u64, u64)>,
    rolls: bool,
}

impl Change {
    /// `keeps_template` is true if that is known without a comparison.
    pub(crate) fn new(
        version: u64,
        (kind, name): (Kind, ObjectName),
        [before, after]: [Option<Object>; 2],
        keeps_template: bool,
    ) -> Self {
        let workloads = before.as_ref().zip(after.as_ref()).filter(|_| is_workload(kind));
        let respecified =
            workloads.filter(|(before, after)| !Arc::ptr_eq(&before.spec, &after.spec));
        let counts = respecified.map(|(before, after)| (replicas(before), replicas(after)));
        let rolls = !keeps_template
            && respecified.is_some_and(|(before, after)| !same_template(before, after));
        let scaling = counts.filter(|(before, after)| before != after);
        Self { version, kind, name, before, after, scaling, rolls }
    }

    /// Whether an object that was there and still is has got another value for the annotation.
    pub(crate) fn alters(&self, annotation: &str) -> bool {
        self.before.as_ref().zip(self.after.as_ref()).is_some_and(|(before, after)| {
            before.metadata.annotations.get(annotation)
                != after.metadata.annotations.get(annotation)
        })
    }

    /// The object as it is, or as it last was.
    pub(crate) fn object(&self) -> &Object {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an object on one side")
    }

    /// The namespaces that it bears on, before and after. A FissionTenant names one in its spec.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.before.iter().chain(&self.after).filter_map(|object| match self.kind {
            Kind::FissionTenant => object.spec["namespace"].as_str(),
            _ => Some(&*self.name.namespace),
        })
    }

    /// A workload's count before and after, if it changed.
    pub(crate) fn scaling(&self) -> Option<(u64, u64)> {
        self.scaling
    }

    /// Whether a CronJob is suspended now, if that has changed.
    pub(crate) fn suspension(&self) -> Option<bool> {
        let cron_job = |it: &Option<Object>| {
            Some(it.as_ref().filter(|_| self.kind == Kind::CronJob)?.spec["suspend"] == true)
        };
        let [before, after] = [&self.before, &self.after].map(cron_job);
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
        self.rolls
    }
}

pub(crate) fn is_workload(kind: Kind) -> bool {
    matches!(kind, Kind::Deployment | Kind::StatefulSet)
}

pub(crate) fn replicas(deployment: &Object) -> u64 {
    deployment.spec["replicas"].as_u64().unwrap_or(0)
}

pub(crate) fn same_template(left: &Object, right: &Object) -> bool {
    Arc::ptr_eq(&left.spec, &right.spec) || left.spec["template"] == right.spec["template"]
}
