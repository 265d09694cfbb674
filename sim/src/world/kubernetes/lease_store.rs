//! Shows the lease store in the cluster's API to the rest of the world as it would see etcd. The same
//! steps and the same checks then serve for both.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Object, Request};
use ebb_core::etcd::Bytes;

use crate::model::fact::{Change, Fact, Writer, record};
use crate::scenario::{ApiFault, EtcdFault};
use crate::world::Context;

/// The fault of an `etcd` step that hits this request, if it is the store's.
pub(super) fn draw_fault(cx: &mut Context<'_>, request: &Request) -> Option<ApiFault> {
    if !matches!(request.kind, Kind::LeaseFence | Kind::LeaseTable) {
        return None;
    }
    let fault = match cx.faults.draw_for_etcd(cx.model.now, &mut cx.random)? {
        EtcdFault::Outage => ApiFault::LostRequest,
        EtcdFault::Delay => ApiFault::Delay,
        EtcdFault::LostReply => ApiFault::LostReply,
        EtcdFault::LateWrite => ApiFault::LateWrite,
        EtcdFault::SilentWatch => return None,
    };
    Some(fault)
}

/// A fault of any step has hit this request.
pub(super) fn on_fault(cx: &mut Context<'_>, request: &Request) {
    if matches!(request.kind, Kind::LeaseFence | Kind::LeaseTable) {
        cx.model.etcd_calm_from =
            cx.model.etcd_calm_from.max(cx.model.now + Duration::from_secs(25));
    }
}

pub(super) fn on_write(cx: &mut Context<'_>, by: Writer, change: &Change) {
    match change.kind {
        Kind::LeaseFence => {
            cx.observe(Fact::Committed(by, &[]));
            if record(change.object(), "ebb/leases")["holder"].is_null() {
                cx.observe(Fact::Resigned);
            }
        }
        Kind::LeaseTable => {
            let [mut before, after] =
                [&change.before, &change.after].map(|table| records(table.as_ref()));
            let key = |id: &str| Bytes::from(format!("/ebb/leases/{id}"));
            let changed = after.into_iter().filter(|(id, value)| before.remove(id) != Some(value));
            let mut writes =
                Vec::from_iter(changed.map(|(id, value)| (key(id), Some(value.to_owned().into()))));
            writes.extend(before.into_keys().map(|id| (key(id), None)));
            cx.observe(Fact::Stored(by, &writes));
        }
        _ => {}
    }
}

fn records(table: Option<&Object>) -> BTreeMap<&str, &str> {
    let lines = table.and_then(|table| table.spec["data"]["leases"].as_str()).unwrap_or_default();
    lines.lines().filter_map(|line| line.split_once(' ')).collect()
}
