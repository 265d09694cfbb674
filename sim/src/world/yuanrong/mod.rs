//! The parts of openYuanrong that ebb meets.

pub(super) mod frontend;
pub(super) mod manager;
pub(super) mod operator;
pub(super) mod scheduler;

use serde_json::Value;

use super::World;

impl World<'_> {
    /// Writes or deletes the record of an instance.
    fn list_instance(&mut self, function: &str, number: usize, record: Option<Value>) {
        let zone = self.scene.config.leases.as_ref().map_or("", |leases| &leases.az_prefix);
        let key = format!(
            "{zone}/sn/instance/business/yrk/tenant/t/function/{function}/version/v/defaultaz/r/{number}"
        );
        self.put_in_etcd(key.into(), record.map(|record| record.to_string()));
    }
}
