//! Keeps each pod within its hard limit, counted over all of ebb's replicas.
//!
//! The leader knows every pod's free slots. It takes them for its own requests and grants them to its
//! followers', oldest request first. A grant is good for one request, and lapses if it is not used at once.

use crate::Time;
use crate::api::Name;
use crate::routing::{Load, PerPod};

pub(super) fn free<'a>(
    limit: u32,
    pods: &[&Name],
    loads: impl Iterator<Item = &'a Load> + Clone,
) -> PerPod {
    let taken = |pod: &str| loads.clone().map(|load| load.at(pod)).sum::<u32>();
    pods.iter().map(|&pod| (pod.clone(), limit.saturating_sub(taken(pod)))).collect()
}

/// How many of one replica's waiting requests may go, given those that wait on the `others`.
pub(super) fn turns<'a>(
    free: &PerPod,
    own: &Load,
    others: impl Iterator<Item = &'a Load> + Clone,
) -> usize {
    let free = free.values().sum::<u32>() as usize;
    let waiting_elsewhere: usize = others.clone().map(|load| load.waiting).sum();
    let older = |arrived: Time| {
        others.clone().map(|load| load.arrivals.partition_point(|&it| it < arrived)).sum::<usize>()
    };
    let in_turn = own
        .arrivals
        .iter()
        .enumerate()
        .take_while(|&(index, &arrived)| index + older(arrived) < free);
    in_turn.count().max(free.saturating_sub(waiting_elsewhere)).min(own.waiting)
}

/// Takes so many slots, each from the pod that has the most.
pub(super) fn grant(mut free: PerPod, count: usize) -> PerPod {
    let mut grants = PerPod::new();
    for _ in 0..count {
        let Some((pod, slots @ 1..)) = free.iter_mut().max_by_key(|(_, slots)| **slots) else {
            break;
        };
        *slots -= 1;
        *grants.entry(pod.clone()).or_default() += 1;
    }
    grants
}
