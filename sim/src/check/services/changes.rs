//! W3: ebb changes nothing of the user's but the replica count, one selector key and its own annotations.
//! It restores the count that it found, and leaves a zero of someone else's alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebb_core::api::{Kind, Object, ObjectName};

use crate::check::{Breach, promise};
use crate::model::fact::{Actor, Change, Fact, is_workload};
use crate::model::{DELETION_COST, Model, services};

#[derive(Default)]
pub(super) struct Changes {
    /// The workloads that are at a zero of ebb's, each with the count that it had.
    pub(super) owed: BTreeMap<ObjectName, u64>,
}

impl Changes {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) -> Breach {
        let Fact::Changed(change, by) = *fact else { return Ok(()) };
        let is_ebb = matches!(by, Actor::Ebb | Actor::DeadEbb);
        if services::is_a_functions(change.object())
            || matches!(change.kind, Kind::Function | Kind::Lease | Kind::Pat)
        {
            return Ok(());
        }
        let Change { kind, name, .. } = change;
        if is_ebb {
            promise(model.has_ever_watched(&name.namespace), "W3", || {
                format!("{kind} {name} was written, in an unwatched namespace")
            })?;
            promise(is_allowed(model, change), "W3", || {
                format!("ebb has changed more of {kind} {name} than it may")
            })?;
        }
        match change.scaling() {
            Some((from, 0)) if is_ebb => {
                let policy = &change.object().spec["persistentVolumeClaimRetentionPolicy"];
                promise(policy["whenScaled"] != "Delete", "W3", || {
                    format!("a sleep has deleted the volume claims of {name}")
                })?;
                self.owed.insert(name.clone(), from);
            }
            // C1 to C5 say how many pods a workload has that is scaled on its requests.
            Some((from, _)) if is_ebb && model.ever_scaled.contains(name) => {
                let has_record = change.before.as_ref().is_some_and(services::is_asleep);
                promise(self.owed.remove(name).is_some() || from > 0 || has_record, "W3", || {
                    format!("ebb has woken {name} from a zero that it had not written")
                })?;
            }
            Some((from, to)) if is_ebb => {
                let owed = self.owed.remove(name);
                // A zero that is written before ebb has removed its record cannot be told from ebb's own.
                let has_record = change.before.as_ref().is_some_and(services::is_asleep);
                promise(
                    from == 0 && owed.map_or(has_record, |owed| owed == to),
                    "W3",
                    || match owed {
                        Some(owed) => {
                            format!("{name} was woken with {to} replicas, and had {owed}")
                        }
                        None => format!(
                            "ebb has scaled {name} from {from}, which it had not written, to {to}"
                        ),
                    },
                )?;
            }
            Some(_) => _ = self.owed.remove(name),
            None if is_workload(*kind) && change.after.is_none() => _ = self.owed.remove(name),
            None => {}
        }
        Ok(())
    }
}

fn is_allowed(model: &Model, change: &Change) -> bool {
    match (change.kind, &change.before, &change.after) {
        (Kind::EndpointSlice, ..) => {
            change.before.iter().chain(&change.after).all(services::is_ebbs)
        }
        (Kind::Service, ..) if services::owner(change.object()).is_some() => {
            change.before.iter().all(|it| services::owner(it).is_some())
        }
        (
            Kind::Service | Kind::Deployment | Kind::StatefulSet | Kind::CronJob | Kind::Namespace,
            Some(before),
            Some(after),
        ) => users_part(before) == users_part(after),
        (Kind::Pod, Some(before), Some(after)) => {
            !model.ever_scaled.is_empty() && users_part(before) == users_part(after)
        }
        _ => false,
    }
}

fn users_part(object: &Object) -> Object {
    let mut object = object.clone();
    object.metadata.resource_version = Default::default();
    object.metadata.generation = 0;
    object.metadata.manager = None;
    Arc::make_mut(&mut object.metadata.annotations).retain(|key, _| {
        !["ebb/asleep", "ebb/added-key", "ebb/history", "ebb/managed-by", DELETION_COST]
            .contains(&key.as_str())
    });
    if let Some(spec) = Arc::make_mut(&mut object.spec).as_object_mut() {
        spec.remove("replicas");
        spec.remove("suspend");
        if let Some(selector) = spec.get_mut("selector").and_then(|it| it.as_object_mut()) {
            selector.remove(services::KEY);
        }
    }
    object
}
