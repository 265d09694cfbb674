//! The parts of openYuanrong that ebb meets.

pub(super) mod frontend;
pub(super) mod manager;
pub(super) mod operator;
pub(super) mod scheduler;

use serde_json::Value;

use super::{Context, Etcd};

/// Writes the record of a function instance to etcd, or deletes it.
fn record_instance(
    cx: &mut Context<'_>,
    etcd: &mut Etcd,
    function: &str,
    number: usize,
    record: Option<Value>,
) {
    let zone = cx.model.config.leases.as_ref().map_or("", |leases| &leases.az_prefix);
    let key = format!(
        "{zone}/sn/instance/business/yrk/tenant/t/function/{function}/version/v/defaultaz/r/{number}"
    );
    etcd.put(cx, key.into(), record.map(|record| record.to_string()));
}
