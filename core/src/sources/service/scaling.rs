//! Describes a workload behind managed Services to the [scaling on its connections](crate::concurrency).

use super::ports::Ports;
use super::table::Table;
use super::view::View;
use crate::Time;
use crate::api::Kind;
use crate::base::Key;
use crate::concurrency::Snapshot;
use crate::context::Context;
use crate::kube::Freshness;
use crate::routing::Load;
use crate::sources::scaling::snapshot;

pub(super) fn observe_load(
    cx: &mut Context,
    (table, ports): (&Table, &Ports),
    key: Key,
    view: View,
) {
    let workload = &table.workloads[key];
    if workload.front.concurrency.is_none() && !cx.concurrency.governs(&workload.name) {
        return;
    }
    let object = workload.object.as_ref();
    // A connection from before the Service was managed may be open at any pod.
    let sees_all = view.whole == Freshness::Current && workload.is_proxied_for_long;
    let snapshot = Snapshot {
        min_replicas: workload.front.concurrency.map_or(1, |it| it.min_replicas),
        is_stateful_set: object.is_some_and(|it| it.kind == Kind::StatefulSet),
        manager: object.and_then(|it| it.manager.clone()),
        ..snapshot(
            object.map(|it| &it.controller),
            &workload.pods,
            &workload.name.namespace,
            sees_all,
        )
    };
    let (concurrency, around) = cx.concurrency();
    concurrency.observe(
        around,
        &workload.name,
        workload.front.concurrency,
        (snapshot, load(table, ports, key)),
    );
}

/// This returns when the workload must next be reconciled for the sake of its scaling.
pub(super) fn settle_load(
    cx: &mut Context,
    (table, ports): (&Table, &Ports),
    key: Key,
) -> Option<Time> {
    let name = &table.workloads[key].name;
    let (concurrency, around) = cx.concurrency();
    concurrency.governs(name).then(|| concurrency.settle(around, name, load(table, ports, key)))?
}

fn load(table: &Table, ports: &Ports, key: Key) -> Load {
    let workload = &table.workloads[key];
    let services = workload
        .selected_by
        .iter()
        .map(|&it| &table.services[it])
        .filter(|it| it.workload == Some(key));
    let mut load = Load::default();
    for port in services.flat_map(|it| it.ports.values()).filter_map(|&number| ports.get(number)) {
        port.backend.add_to(&mut load);
    }
    // A connection that has been silent, or that came through a port which has since closed, has no known pod.
    load.unplaced = workload.open.saturating_sub(load.total());
    load
}
