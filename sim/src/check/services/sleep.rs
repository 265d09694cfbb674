//! W1: ebb scales a workload down only while every new connection to its Services passes through ebb, and
//! has done so for a whole idle time. F1: it does so only when nothing has used the workload for that time.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName, Request, RequestId, Verb};
use ebb_core::{Command, Input, Time};

use super::connections::Connections;
use super::{Calm, Told, shown};
use crate::check::history::target;
use crate::check::{Breach, History, promise};
use crate::model::fact::{Actor, Fact};
use crate::model::services::is_way_in;
use crate::model::{Model, Scope, services};

/// A follower that is in touch has told the leader of a use within this time.
pub(in crate::check) const REPORTING: Duration = Duration::from_secs(2);
/// A follower that has been out of touch this recently may be presumed dead.
const SILENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Sleep {
    told: BTreeMap<u32, Told>,
    /// When each process was last told something that ended a way round ebb, for each Service.
    bypassed_until: BTreeMap<(u32, ObjectName), Time>,
    /// The request that the API server is dealing with.
    arriving: Option<(u32, RequestId)>,
    /// When each scale-down was sent.
    sent: BTreeMap<(u32, RequestId), Time>,
}

impl Sleep {
    pub(super) fn observe(
        &mut self,
        calm: &Calm,
        connections: &Connections,
        history: &History,
        model: &Model,
        fact: &Fact<'_>,
    ) -> Breach {
        match *fact {
            Fact::Told(process, Input::Response { response, .. }, Some(request)) => {
                if let Some((object, exists)) = shown(request, response) {
                    self.on_told(model, process, request.kind, object, exists);
                }
            }
            Fact::Stopped { process, .. } => _ = self.told.remove(&process),
            Fact::Arrives(process, request) => self.arriving = Some((process, request)),
            Fact::Commanded(by, Command::Request { id, request }) if is_sleep(request) => {
                self.sent.insert((by, *id), model.now);
                let Some(workload) = self.told[&by].get(&(request.kind, target(request))) else {
                    return Ok(());
                };
                let idle = self.is_proxied_for_idle_time(model, by, workload)?;
                return is_unused(connections, model, (by, &workload.name()), idle);
            }
            Fact::Changed(change, Actor::Ebb)
                if change.scaling().is_some_and(|(_, to)| to == 0)
                    && !services::is_a_functions(change.object()) =>
            {
                // Kubernetes cannot fence a write, so a leader answers for its own scale-downs alone.
                let Some((by, request)) = self.arriving else { return Ok(()) };
                if history.leader().is_some_and(|it| it.id == by && it.sent_as_leader(request)) {
                    is_unused(connections, model, (by, &change.name), Duration::ZERO)?;
                }
                return has_no_way_round(calm, model, change.object());
            }
            _ => {}
        }
        Ok(())
    }

    fn on_told(&mut self, model: &Model, process: u32, kind: Kind, object: &Object, exists: bool) {
        let service = match kind {
            Kind::Service => Some(object.name()),
            Kind::EndpointSlice => services::service_of(object),
            Kind::Deployment | Kind::StatefulSet => None,
            _ => return,
        };
        let told = self.told.entry(process).or_default();
        let key = (kind, object.name());
        if told
            .get(&key)
            .is_some_and(|known| known.metadata.resource_version > object.metadata.resource_version)
        {
            return;
        }
        if let Some(service) = service.filter(|service| is_bypassed(model, told, service)) {
            self.bypassed_until.insert((process, service), model.now);
        }
        if exists {
            told.insert(key, object.clone());
        } else {
            told.remove(&key);
        }
    }

    /// Returns the workload's idle time.
    fn is_proxied_for_idle_time(
        &self,
        model: &Model,
        by: u32,
        workload: &Object,
    ) -> Result<Duration, (&'static str, String)> {
        let told = &self.told[&by];
        let name = workload.name();
        let known = told.iter().filter(|((kind, _), it)| {
            *kind == Kind::Service && still_exists(model, Kind::Service, it)
        });
        let ways_in = Vec::from_iter(known.map(|(_, it)| it).filter(|it| is_way_in(it, workload)));
        // In an environment, `ebb sleep` or a default may have shortened it.
        let idle_times = ways_in.iter().filter(|_| !model.is_environment(&name.namespace));
        let idle = idle_times.map(|it| services::idle(it)).max().unwrap_or_default();
        for service in ways_in {
            let service_name = service.name();
            let proxied_for = model.now
                - self.bypassed_until.get(&(by, service_name.clone())).copied().unwrap_or_default();
            let is_managed = services::label(service) == Some("true");
            promise(
                is_managed
                    && !is_bypassed(model, told, &service_name)
                    && proxied_for >= idle * 98 / 100,
                "W1",
                || {
                    format!(
                        "{name} was put to sleep, although ebb has not seen all connections to {service_name} for {idle:?}"
                    )
                },
            )?;
        }
        Ok(idle)
    }
}

fn is_sleep(request: &Request) -> bool {
    request.unfiltered
        && matches!(&request.verb, Verb::Patch { patch, .. } if patch["spec"]["replicas"] == 0)
}

/// A relist does not name what has been deleted, so the checker cannot tell whether the process still believes in that.
fn still_exists(model: &Model, kind: Kind, object: &Object) -> bool {
    model.api.get(kind, &object.name()).is_some_and(|it| it.metadata.uid == object.metadata.uid)
}

fn is_bypassed(model: &Model, told: &Told, service: &ObjectName) -> bool {
    let pods = ObjectName::new(service.namespace.clone(), format!("{}-pods", service.name));
    let slice = told
        .get(&(Kind::EndpointSlice, pods))
        .filter(|it| still_exists(model, Kind::EndpointSlice, it));
    !told.get(&(Kind::Service, service.clone())).is_some_and(services::has_key)
        || slice.is_some_and(|it| !services::endpoints(it).is_empty())
}

fn is_unused(
    connections: &Connections,
    model: &Model,
    (leader, workload): (u32, &ObjectName),
    idle: Duration,
) -> Breach {
    if model.is_environment(&workload.namespace) {
        return Ok(());
    }
    let mut open = connections
        .open
        .values()
        .filter(|it| it.workload.as_ref() == Some(workload) && !it.is_silent);
    promise(!open.any(|it| is_in_touch(model, leader, it.process)), "F1", || {
        format!("{workload} was put to sleep under an open connection")
    })?;
    let uses = connections.last_use.iter().filter(|((_, used), _)| used == workload);
    for (&(process, _), &at) in uses {
        let was_heard = was_heard(model, leader, process, at);
        let allowance = if process == leader { Duration::ZERO } else { REPORTING };
        let unused_for = model.now - at;
        promise(!was_heard || unused_for + allowance >= idle * 98 / 100, "F1", || {
            format!("{workload} was put to sleep {unused_for:.1?} after its last use")
        })?;
    }
    Ok(())
}

/// Whether the leader cannot have presumed the process dead.
pub(in crate::check) fn is_in_touch(model: &Model, leader: u32, process: u32) -> bool {
    let scopes = [Scope::Process(process), Scope::Process(leader), Scope::Api];
    process == leader || model.troubles.end(scopes) + SILENCE <= model.now
}

/// Whether the leader has had the chance to hear of a use that the process saw at that time.
pub(in crate::check) fn was_heard(model: &Model, leader: u32, process: u32, at: Time) -> bool {
    process == leader
        || model.troubles.end_where(|it| matches!(it, Scope::Api | Scope::Process(_))) <= at
}

/// What kube-proxy really does. It counts only if nothing has changed too lately for ebb to know.
fn has_no_way_round(calm: &Calm, model: &Model, workload: &Object) -> Breach {
    let name = workload.name();
    let mut ways_in = services::all(model).filter(|it| is_way_in(it, workload));
    let leads_to_pods = |service: &&Object| {
        model
            .routes
            .get(&service.name())
            .is_some_and(|it| it.endpoints.iter().any(|(to, _)| to.is_ipv6()))
    };
    match ways_in.find(leads_to_pods) {
        Some(service) if calm.since(&name.namespace, model.now) => Err((
            "W1",
            format!(
                "{name} was put to sleep while kube-proxy sent the clients of {} to its pods",
                service.name()
            ),
        )),
        _ => Ok(()),
    }
}
