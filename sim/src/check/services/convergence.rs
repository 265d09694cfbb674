//! W4: once a Service is no longer managed, its workload is awake and nothing of ebb's is left. One that
//! is managed leads to every replica of ebb, and its workload sleeps (F3).

use std::collections::BTreeMap;

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::{Phase, ServiceReport};

use super::changes::Changes;
use crate::check::{Breach, History, PATIENCE_MAX, promise};
use crate::model::fact::{Fact, Stage, replicas};
use crate::model::{Model, services};

#[derive(Default)]
pub(super) struct Convergence {
    /// Which Services are refused, and which workload each of the rest has, is all that the checker takes from ebb.
    reports: BTreeMap<ObjectName, ServiceReport>,
}

impl Convergence {
    pub(super) fn on_report(&mut self, report: &ServiceReport) {
        self.reports
            .insert(ObjectName::new(report.namespace.clone(), report.name.clone()), report.clone());
    }

    pub(super) fn observe(
        &mut self,
        changes: &Changes,
        history: &History,
        model: &Model,
        fact: &Fact<'_>,
    ) -> Breach {
        if !matches!(fact, Fact::Stage(Stage::Quiet | Stage::Over)) {
            return Ok(());
        }
        for service in
            services::all(model).filter(|it| model.has_ever_watched(&it.metadata.namespace))
        {
            if !model.watches(&service.metadata.namespace) {
                is_let_go(model, service)?;
                continue;
            }
            if let Some(owner) = services::owner(service) {
                let function = model.api.get(Kind::Function, &service.name());
                let is_asked = function
                    .is_some_and(|it| *it.metadata.uid == *owner && services::asks_for_service(it));
                promise(is_asked, "F7", || {
                    format!("ebb has left Service {}, for which no Function asks", service.name())
                })?;
                is_in_path(history, model, service)?;
                continue;
            }
            match self.workload_of(service) {
                Some(_) => is_in_path(history, model, service)?,
                None => is_given_back(model, service)?,
            }
        }
        for workload in services::workloads(model) {
            let name = workload.name();
            let its_own = |service: &&Object| {
                service.metadata.namespace == name.namespace
                    && self.workload_of(service) == Some(&*name.name)
            };
            match services::all(model).filter(its_own).map(services::idle).max() {
                _ if !model.watches(&name.namespace) => is_awake_as_before(changes, workload)?,
                Some(_) if model.is_environment(&name.namespace) => {}
                None if services::may_be_worker(workload) => {}
                // A mistake in an annotation keeps the workload awake.
                Some(_) if services::all(model).filter(its_own).any(services::has_mistake) => {
                    promise(!services::is_asleep(workload), "E3", || {
                        format!("{name} is asleep, although its idle time cannot be read")
                    })?
                }
                // A Service that has found no free port keeps the workload of its siblings awake.
                Some(_)
                    if services::all(model)
                        .any(|it| services::is_way_in(it, workload) && !its_own(&it)) => {}
                Some(idle) => {
                    promise(replicas(workload) == 0 || idle * 4 > PATIENCE_MAX, "F3", || {
                        format!("{name} is managed and idle, and still awake")
                    })?
                }
                None => is_awake_as_before(changes, workload)?,
            }
        }
        Ok(())
    }

    fn workload_of(&self, service: &Object) -> Option<&str> {
        let report = self
            .reports
            .get(&service.name())
            .filter(|it| it.phase != Phase::Refused && services::label(service) == Some("true"))?;
        report.workload.as_deref()?.rsplit('/').next()
    }
}

fn is_in_path(history: &History, model: &Model, service: &Object) -> Breach {
    let name = service.name();
    let listed: usize = services::slices_of(model, &name)
        .filter(|it| services::is_ebbs(it))
        .map(|it| services::endpoints(it).len())
        .sum();
    let running = history.processes.len();
    promise(services::has_key(service) && listed == running, "F7", || {
        format!("{name} is managed, but lacks the key, or leads to {listed} of {running} replicas")
    })
}

fn is_awake_as_before(changes: &Changes, workload: &Object) -> Breach {
    let name = workload.name();
    let has_record = ["ebb/asleep", "ebb/history"]
        .iter()
        .any(|&it| workload.metadata.annotations.contains_key(it));
    promise(!has_record && !changes.owed.contains_key(&name), "W4", || {
        format!("{name} is not managed, and ebb has left it asleep or annotated")
    })
}

/// In a namespace that has left, the Service of a Function stays, and leads nowhere.
fn is_let_go(model: &Model, service: &Object) -> Breach {
    if services::owner(service).is_none() {
        return is_given_back(model, service);
    }
    let name = service.name();
    promise(!services::slices_of(model, &name).any(services::is_ebbs), "W4", || {
        format!("{name} still leads to ebb, although its namespace has left")
    })
}

/// A key that the user has put there is theirs to remove, and ebb relays until they do.
fn is_given_back(model: &Model, service: &Object) -> Breach {
    let name = service.name();
    let has_slices = services::slices_of(model, &name).any(services::is_ebbs);
    let is_clean = !service.metadata.annotations.contains_key("ebb/added-key")
        && (!has_slices || services::has_key(service));
    let key_is_ebbs =
        services::has_key(service) && service.metadata.manager.as_deref() == Some("ebb");
    promise(is_clean && !key_is_ebbs, "W4", || {
        format!("{name} is not managed, and ebb has left something on it")
    })
}
