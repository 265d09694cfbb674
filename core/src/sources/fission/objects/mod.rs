//! Builds a function's Service, Deployment and HPA, and the patch that brings an existing one in line.
//!
//! Creation and repair share one path: each kind *conforms* an object, changing only what
//! differs, and a new object is what conforming makes of an empty one.
//!
//! The parts that ebb chooses are built with k8s-openapi's types. The objects themselves stay JSON,
//! because a podspec or an existing object may have fields that those types would drop.

mod autoscaler;
mod compare;
mod deployment;
mod metadata;
mod revisions;
mod service;

use metadata::Applied;
pub(crate) use metadata::is_own_annotation;
pub(super) use metadata::{
    FENCE, applied_min_scale, applied_shape, is_compared_annotation, stamped_version,
};
pub(crate) use revisions::REVISIONS;
pub(super) use revisions::{Failure, Previous, Revisions};
use serde_json::{Value, json};

use super::identity::Identity;
use super::spec::Spec;
use crate::Config;
use crate::api::{Kind, ObjectName, Version};

/// Everything that a function's objects are derived from.
pub(super) struct Builder<'a> {
    pub(super) config: &'a Config,
    pub(super) identity: &'a Identity,
    pub(super) workload: &'a ObjectName,
    pub(super) spec: &'a Spec,
    pub(super) function_version: Version,
    /// The sum of the versions of its Secrets and ConfigMaps, if all exist.
    pub(super) references: Option<u128>,
    /// The selector of its Deployment, if it has one.
    pub(super) selector: Option<Value>,
    /// The port that its pods listen on.
    pub(super) port: u16,
    /// The revision whose pod template is wanted, in place of the Function's own.
    pub(super) fallback: Option<Previous>,
}

/// A change to an existing object.
pub(super) struct Repair {
    /// A JSON merge patch.
    pub(super) patch: Value,
    /// Where the object differs. It holds no values.
    pub(super) path: String,
}

impl Builder<'_> {
    pub(super) fn create(&self, kind: Kind) -> Value {
        let ObjectName { namespace, name } = self.workload;
        let mut object = json!({
            "apiVersion": kind.api_version(),
            "kind": kind,
            "metadata": {"namespace": namespace, "name": name},
        });
        self.conform(kind, &mut object);
        metadata::stamp(&mut object, self.function_version);
        object
    }

    /// `None` if there is no real difference.
    pub(super) fn repair(&self, kind: Kind, current: &Value, version: Version) -> Option<Repair> {
        let mut wanted = current.clone();
        let in_spec = self.conform(kind, &mut wanted);
        let mut patch = compare::merge_patch(current, &wanted)?;
        metadata::stamp(&mut patch, self.function_version);
        patch["metadata"]["resourceVersion"] = json!(version);
        Some(Repair {
            patch,
            path: in_spec.map_or("metadata".to_owned(), |path| format!("spec{path}")),
        })
    }

    /// Returns where the spec differed, if it did.
    fn conform(&self, kind: Kind, object: &mut Value) -> Option<String> {
        let mut applied = Applied::read(object);
        let spec = &mut object["spec"];
        let difference = match kind {
            Kind::Service => service::conform(self, spec),
            Kind::Deployment => deployment::conform(self, spec, &mut applied),
            _ => autoscaler::conform(self, spec, &mut applied),
        };
        metadata::conform(self, kind, &mut object["metadata"], applied);
        difference
    }

    fn selector(&self) -> Value {
        self.selector.clone().unwrap_or_else(|| json!(self.identity.labels()))
    }
}

#[cfg(test)]
mod tests;
