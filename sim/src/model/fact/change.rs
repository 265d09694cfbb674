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

    /// A Deployment's count before and after, if it changed.
    pub(crate) fn scaling(&self) -> Option<(u64, u64)> {
        let counts = self.before.as_ref().map(replicas).zip(self.after.as_ref().map(replicas));
        counts.filter(|(before, after)| self.kind == Kind::Deployment && before != after)
    }

    /// Whether a Deployment got another pod template.
    pub(crate) fn rolls(&self) -> bool {
        match (self.kind, &self.before, &self.after) {
            (Kind::Deployment, Some(before), Some(after)) => !same_template(before, after),
            _ => false,
        }
    }
}

pub(crate) fn replicas(deployment: &Object) -> u64 {
    deployment.spec["replicas"].as_u64().unwrap_or(0)
}

pub(crate) fn same_template(left: &Object, right: &Object) -> bool {
    std::sync::Arc::ptr_eq(&left.spec, &right.spec)
        || left.spec["template"] == right.spec["template"]
}
