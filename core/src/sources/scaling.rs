//! Connects a workload of any source to the [scaling on its requests](crate::concurrency).

use super::pods::{Controller, Pods};
use crate::api::Name;
use crate::concurrency::Snapshot;

/// `is_current` says that the watches of the workload and of its pods have caught up.
pub(super) fn snapshot(
    controller: Option<&Controller>,
    pods: &Pods,
    namespace: &Name,
    is_current: bool,
) -> Snapshot {
    let Some(controller) = controller else { return Snapshot::default() };
    let pods = pods.for_scaling();
    Snapshot {
        replicas: controller.replicas,
        generation: controller.generation,
        is_steady: is_current
            && !controller.is_rolling()
            && controller.status.pods as usize == pods.len(),
        are_pods_refused: controller.status.refusal.is_some(),
        pods,
        pod_namespace: namespace.clone(),
        ..Snapshot::default()
    }
}
