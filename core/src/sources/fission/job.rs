//! The jobs that wait for the API budget. Each sends one request when its turn comes.

use crate::api::{Name, ObjectName};
use crate::base::Key;
use crate::kube::WorkQueue;

pub(super) type Queue = WorkQueue<Job>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    /// Sends whichever request the workload needs at that moment.
    Reconcile(Key),
    /// Reads a Function that a caller has named, and that the watch has not shown.
    LookUp(ObjectName),
    /// Reads the next object of a function that is called while the first lists are loading.
    ReadDirectly(Key),
    RemoveFinalizer(ObjectName),
    DeleteDrainedPod {
        workload: Key,
        name: Name,
        uid: Name,
    },
    ReadPodEvents,
}
