//! W2: a connection to a Service reaches a pod of that Service, on the right port, or is refused with a
//! cause by its deadline. In a calm world none is lost, and F5 holds: a sleeping workload is woken at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use ebb_core::{Answer, Call, CallId, Command, Input, Reason, Time};
use serde_json::Value;

use super::Calm;
use crate::check::{Breach, promise};
use crate::model::fact::{Fact, Loss, is_workload, replicas};
use crate::model::{Model, Template, pod_at, services};

/// Covers a follower's report, and the last pods of a StatefulSet going one after another.
const SLACK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Connections {
    /// The Service that each process has said each of its ports is for.
    pub(super) ports: BTreeMap<(u32, u16), ObjectName>,
    pub(super) open: BTreeMap<CallId, Open>,
    /// When each process last saw a connection to each workload begin or end.
    pub(super) last_use: BTreeMap<(u32, ObjectName), Time>,
    /// Each workload that a Service has ever selected, with each port's name and its number on the pods.
    /// A view can be out of date, so only what has never been right is wrong.
    ways: BTreeSet<(ObjectName, String, ObjectName, u16)>,
    longest_timeout: Duration,
}

pub(super) struct Open {
    pub(super) process: u32,
    service: ObjectName,
    arrived: Time,
    /// This is `None` while it waits.
    pub(super) workload: Option<ObjectName>,
    pub(super) is_silent: bool,
}

impl Connections {
    pub(super) fn observe(&mut self, calm: &Calm, model: &Model, fact: &Fact<'_>) -> Breach {
        let now = model.now;
        match *fact {
            Fact::Changed(change, _)
                if change.kind == Kind::Service || is_workload(change.kind) =>
            {
                if change.before.as_ref().map(|it| &it.spec)
                    != change.after.as_ref().map(|it| &it.spec)
                {
                    self.note_ways(model, change.kind, change.object());
                }
                self.longest_timeout = services::all(model)
                    .map(services::start_timeout)
                    .fold(self.longest_timeout, Duration::max);
            }
            Fact::Commanded(by, Command::Listen { port, service, .. }) => {
                _ = self.ports.insert((by, *port), service.clone())
            }
            Fact::Told(process, Input::Call { id, call: Call::Connect { port, .. } }, _) => {
                let service = self.ports[&(process, *port)].clone();
                self.open.insert(
                    *id,
                    Open { process, service, arrived: now, workload: None, is_silent: false },
                );
            }
            Fact::Told(_, Input::Call { id, call: Call::Reroute }, _) => {
                self.change(now, *id, |it| it.workload = None)
            }
            Fact::Told(_, Input::Silent(id), _) => self.change(now, *id, |it| it.is_silent = true),
            Fact::Told(_, Input::HangUp(id), _) => {
                self.change(now, *id, |_| {});
                self.open.remove(id);
            }
            Fact::Commanded(_, Command::Answer { call, answer }) => {
                self.on_answer(model, *call, answer)
            }
            Fact::Commanded(_, Command::Close(id)) => {
                let was_silent = self.open.remove(id).is_some_and(|it| it.is_silent);
                return promise(was_silent, "W2", || {
                    "ebb has closed a connection that was in use".into()
                });
            }
            Fact::Stopped { process, .. } => self.open.retain(|_, it| it.process != process),
            Fact::Reached { service, port_name, workload, pod_port } => {
                let way = (service.clone(), port_name.to_owned(), workload.clone(), pod_port);
                return promise(self.ways.contains(&way), "W2", || {
                    format!("a connection to {service} has reached port {pod_port} of {workload}")
                });
            }
            Fact::Lost(service, loss) => return is_excused(calm, model, service, loss),
            Fact::Tick => {
                return self
                    .open
                    .values()
                    .try_for_each(|open| self.is_not_overdue(calm, model, open));
            }
            _ => {}
        }
        Ok(())
    }

    fn on_answer(&mut self, model: &Model, id: CallId, answer: &Answer) {
        match answer {
            Answer::Target(destination) => {
                let has_pod = |workload: &&ObjectName| {
                    pod_at(&destination.address).is_some_and(|(id, _)| model.has_pod(workload, id))
                };
                // If the pod has gone already, the connection is about to come back.
                let workload = model.fleets.keys().find(has_pod).cloned().unwrap_or_default();
                self.change(model.now, id, |it| it.workload = Some(workload));
            }
            Answer::Done => self.change(model.now, id, |it| it.is_silent = false),
            _ => _ = self.open.remove(&id),
        }
    }

    fn change(&mut self, now: Time, id: CallId, change: impl FnOnce(&mut Open)) {
        let Some(open) = self.open.get_mut(&id) else { return };
        change(open);
        if let Some(workload) = &open.workload {
            self.last_use.insert((open.process, workload.clone()), now);
        }
    }

    fn note_ways(&mut self, model: &Model, kind: Kind, changed: &Object) {
        let all_services =
            if kind == Kind::Service { vec![changed] } else { services::all(model).collect() };
        for service in all_services {
            if services::owner(service).is_some()
                && let Some(function) = model.api.get(Kind::Function, &service.name())
            {
                let way = |port: &Value| {
                    let number = port["targetPort"].as_u64()?.try_into().ok()?;
                    Some((
                        service.name(),
                        port["name"].as_str()?.to_owned(),
                        model.workload_of(function),
                        number,
                    ))
                };
                self.ways
                    .extend(service.spec["ports"].as_array().into_iter().flatten().filter_map(way));
            }
            for workload in services::workloads(model).filter(|it| services::fronts(service, it)) {
                let present = Template::read(Kind::Deployment, workload, 0);
                let running = model
                    .fleets
                    .get(&workload.name())
                    .into_iter()
                    .flat_map(|it| &it.pods)
                    .map(|pod| &*pod.template);
                for template in running.chain([&present]) {
                    let way = |port: &Value| {
                        let name = port["name"].as_str().unwrap_or_default().to_owned();
                        Some((
                            service.name(),
                            name,
                            workload.name(),
                            template.number_of(&port["targetPort"])?,
                        ))
                    };
                    self.ways.extend(
                        service.spec["ports"].as_array().into_iter().flatten().filter_map(way),
                    );
                }
            }
        }
    }

    fn is_not_overdue(&self, calm: &Calm, model: &Model, open: &Open) -> Breach {
        let Open { service, workload: None, .. } = open else { return Ok(()) };
        let waited = model.now - open.arrived.max(calm.from);
        promise(waited <= self.longest_timeout * 102 / 100 + SLACK, "W2", || {
            format!("a connection to {service} is still held after {waited:.1?}")
        })?;
        let (Some(object), true) = (model.api.get(Kind::Service, service), waited > SLACK) else {
            return Ok(());
        };
        let mut selected =
            services::workloads(model).filter(|it| services::fronts(object, it)).peekable();
        let is_asleep = !model.is_environment(&service.namespace)
            && selected.peek().is_some()
            && selected.all(services::is_asleep);
        promise(!is_asleep || !calm.since(&service.namespace, open.arrived), "F5", || {
            format!(
                "a connection to {service} has waited for {waited:.1?}, and nothing has been woken"
            )
        })
    }
}

fn is_excused(calm: &Calm, model: &Model, name: &ObjectName, loss: Loss) -> Breach {
    let Some(service) = model.api.get(Kind::Service, name) else { return Ok(()) };
    // Whoever puts the key into a selector takes the risk that ebb has no port left for that Service.
    let has_few_ports = model.config.services.as_ref().is_some_and(|it| it.ports.len() < 10);
    if has_few_ports
        && !services::slices_of(model, name).any(services::is_ebbs)
        && service.metadata.manager.as_deref() != Some("ebb")
    {
        return Ok(());
    }
    // Without ebb such a Service has no endpoints, and ebb needs a moment after its namespace has joined.
    let depends_on_ebb =
        services::has_key(service) && !service.metadata.annotations.contains_key("ebb/added-key");
    let is_served = model
        .watched_since(&name.namespace)
        .is_some_and(|since| model.names(&name.namespace) || model.now - since > SLACK);
    if (depends_on_ebb || services::owner(service).is_some()) && !is_served {
        return Ok(());
    }
    let mut selected =
        services::workloads(model).filter(|it| services::fronts(service, it)).peekable();
    // A Service that is labelled `false` is one that its owner does not need while the workload sleeps.
    if services::label(service) == Some("false") {
        return Ok(());
    }
    let can_serve = |workload: &Object| {
        (replicas(workload) > 0 || services::is_asleep(workload))
            && model
                .prospect(workload)
                .is_ok_and(|start| start + SLACK * 2 < services::start_timeout(service))
    };
    // Once ebb has a connection to a function, the promises about functions apply.
    let should_serve = match services::owner(service) {
        Some(_) => matches!(loss, Loss::NoEndpoints | Loss::NobodyListens),
        None => selected.peek().is_some() && selected.all(can_serve),
    };
    // A pod that goes for a reason of the user's may have been reached long before.
    let earliest = match loss {
        Loss::PodWentAway | Loss::EbbStopped | Loss::Direct => return Ok(()),
        Loss::Refused(Reason::Overloaded) => return Ok(()),
        Loss::Refused(Reason::StartTimedOut | Reason::NotListening) => {
            (model.now - Time::ZERO).saturating_sub(services::start_timeout(service))
        }
        _ => model.now - Time::ZERO,
    };
    promise(!should_serve || !calm.since(&name.namespace, Time::ZERO + earliest), "W2", || {
        format!("with no fault, a connection to {name} was lost: {loss:?}")
    })
}
