//! Reads the objects that the watches deliver. ebb sees all of them in a watched namespace, so it keeps
//! only a small projection of each.

mod neighbours;
mod pod;
mod service;
mod slice;
mod workload;

pub(super) use neighbours::Neighbours;
pub(super) use pod::{PodDetails, owner_of_pod};
pub(super) use service::{Label, ServiceObject, ServicePort};
pub(super) use slice::{Family, OwnSlice, PodSlice, Slice};
pub(super) use workload::{SleepRecord, WorkloadObject, workload_name};

use std::collections::BTreeMap;

use crate::api::{Kind, Metadata, Name, ObjectName};

/// Whether the source for Functions has made the object, or its Deployment has.
pub(super) fn is_a_functions(metadata: &Metadata) -> bool {
    let selector = Kind::Deployment.selector();
    selector.is_some_and(|(key, value)| metadata.labels.get(key).is_some_and(|it| it == value))
}

/// The entries of one namespace.
pub(super) fn in_namespace<'a, T>(
    all: &'a BTreeMap<ObjectName, T>,
    namespace: &'a Name,
) -> impl Iterator<Item = (&'a ObjectName, &'a T)> {
    all.range(ObjectName::new(namespace.clone(), "")..)
        .take_while(move |(name, _)| name.namespace == *namespace)
}
