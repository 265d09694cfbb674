//! This source's requests to Kubernetes, from their place in the queue to their outcome.

mod bodies;
mod writer;

use std::collections::{BTreeMap, VecDeque};

pub(super) use writer::Writer;

use super::path;
use super::ports::Ports;
use super::state::Service;
use super::table::Table;
use super::workload::{self, Workload};
use crate::Notice;
use crate::api::{Kind, Name, ObjectName, Outcome, Request, RequestId, Verb, Version};
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::kube::{EventBody, Subject};
use crate::kube::{Priority, Resource, WorkQueue};
use crate::scaler::Decision;

/// An Event is a courtesy, and the log has the same words. Past this many unsent, the oldest are dropped.
const EVENTS_MAX: usize = 5_000;

#[derive(Default)]
pub(super) struct Writes {
    queue: WorkQueue<Job>,
    in_flight: BTreeMap<RequestId, Sent>,
    events: VecDeque<Request>,
}

/// Each job sends whichever request is needed when its turn comes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Service(Key),
    Workload(Key),
    Event,
}

/// What must be remembered of a request until its outcome is known.
struct Sent {
    purpose: Purpose,
    kind: Kind,
    name: ObjectName,
    /// The version that the store had of the object when the request was sent.
    version: Option<Version>,
    is_read: bool,
}

/// With no step, the request reads an object that a failed write has put in doubt.
enum Purpose {
    Service(Key, Option<path::Step>),
    Workload(Key, Option<workload::Step>),
}

impl Writes {
    pub(super) fn schedule(&mut self, job: Job, priority: Option<Priority>) {
        match priority {
            Some(priority) => self.queue.push(job, priority),
            None => self.queue.remove(&job),
        }
    }

    pub(super) fn queue_event(&mut self, env: &Env, subject: Subject<'_>, event: EventBody<'_>) {
        if self.events.len() == EVENTS_MAX {
            self.events.pop_front();
        }
        let namespace = Some(subject.name.namespace.clone());
        self.events.push_back(
            Resource::unfiltered(Kind::Event).request(namespace, event.about(env, subject)),
        );
        self.queue.push(Job::Event, Priority::Report);
    }

    pub(super) fn drop_unsent(&mut self) {
        self.queue = WorkQueue::default();
        self.events.clear();
    }

    pub(super) fn is_any_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// The most urgent job, if the budget has room for it and its priority is not below `lowest`.
    pub(super) fn pop_due(
        &mut self,
        cx: &mut Context,
        lowest: Priority,
    ) -> Option<(Job, Priority)> {
        let priority = self
            .queue
            .next_priority()
            .filter(|&priority| priority <= lowest && cx.role.writes())?;
        let room_at = cx.kube.room_at(cx.env.now, priority)?;
        if room_at > cx.env.now {
            cx.env.timers.set(Timer::ServiceBudget, Some(room_at));
            return None;
        }
        Some((self.queue.pop()?, priority))
    }

    pub(super) fn send_event(&mut self, cx: &mut Context) {
        if let Some(event) = self.events.pop_front() {
            cx.kube.send(&mut cx.env, event);
        }
        if !self.events.is_empty() {
            self.queue.push(Job::Event, Priority::Report);
        }
    }

    pub(super) fn send_for_service(
        &mut self,
        cx: &mut Context,
        service: &mut Service,
        step: path::Step,
    ) {
        let (step, request) = match service.writer.doubted() {
            Some((kind, name)) => (None, Some((kind, Verb::Get { name }))),
            None => (Some(step.clone()), bodies::for_service(service, &step)),
        };
        if let Some(request) = request {
            service.writer.on_sent();
            self.send(cx, Purpose::Service(service.key, step), &service.name.namespace, request);
        }
    }

    pub(super) fn send_for_workload(
        &mut self,
        cx: &mut Context,
        key: Key,
        workload: &mut Workload,
        step: workload::Step,
    ) {
        let Some(object) = &workload.object else { return };
        let history = workload.scaler.history_to_store(&cx.env, true);
        let (step, request) = match workload.writer.doubted() {
            Some((kind, name)) => (None, (kind, Verb::Get { name })),
            None => {
                (Some(step), (object.kind, bodies::for_workload(object, step, history.as_deref())))
            }
        };
        match step {
            Some(workload::Step::Sleep) => workload.on_sleep_sent(),
            Some(workload::Step::Resize(count)) => {
                cx.concurrency.on_scale_sent(cx.env.now, &workload.name, Decision::Resize(count))
            }
            _ => {}
        }
        workload.writer.on_sent();
        self.send(cx, Purpose::Workload(key, step), &workload.name.namespace, request);
    }

    /// By the time that the outcome arrives here, the table has taken in any object that it returned.
    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: RequestId,
        outcome: &Outcome,
    ) {
        let Some(sent) = self.in_flight.remove(&id) else { return };
        match &sent.purpose {
            Purpose::Service(key, step) => {
                let service = table.change_service(*key);
                let name = service.log_name();
                if service.writer.on_outcome(cx, &name, &sent, outcome)
                    && let Some(step) = step
                {
                    self.on_service_step(cx, service, step, &sent);
                    let is_unchanged = cx.kube.version(Resource::unfiltered(sent.kind), &sent.name)
                        == sent.version;
                    if matches!(step, path::Step::DeleteSlice(_) | path::Step::DeleteNamed)
                        && is_unchanged
                    {
                        table.observe(cx, ports, (sent.kind, &sent.name), None);
                    }
                }
            }
            Purpose::Workload(key, step) => {
                let workload = table.change_workload(*key);
                workload.writer.on_outcome(cx, &workload.name, &sent, outcome);
                if let Some(step) = *step {
                    self.on_workload_step(cx, workload, step, (&sent, outcome));
                }
            }
        }
    }

    fn send(
        &mut self,
        cx: &mut Context,
        purpose: Purpose,
        namespace: &Name,
        (kind, verb): (Kind, Verb),
    ) {
        let resource = Resource::unfiltered(kind);
        let request = resource.request(Some(namespace.clone()), verb);
        let name = ObjectName::new(namespace.clone(), request.name().unwrap_or_default());
        let sent = Sent {
            purpose,
            kind,
            version: cx.kube.version(resource, &name),
            name,
            is_read: !request.is_write(),
        };
        self.in_flight.insert(cx.kube.send(&mut cx.env, request), sent);
    }

    fn on_service_step(
        &mut self,
        cx: &mut Context,
        service: &mut Service,
        step: &path::Step,
        sent: &Sent,
    ) {
        let (what, event) = match step {
            path::Step::Read(check) => return service.path.confirmed = Some((*check, cx.env.now)),
            path::Step::CreateSlice(_) | path::Step::CreateNamed => ("created".into(), None),
            path::Step::UpdateNamed => ("updated".into(), None),
            path::Step::UpdateSlice(_, addresses) => (
                format!(
                    "leads to {}",
                    Vec::from_iter(addresses.iter().map(ToString::to_string)).join(", ")
                ),
                None,
            ),
            path::Step::EmptySlice(_) => ("emptied".into(), None),
            path::Step::DeleteSlice(_) | path::Step::DeleteNamed => ("deleted".into(), None),
            path::Step::AddKey => (
                "no longer selects its pods".into(),
                Some(EventBody::normal("Managed", "Its connections now pass through ebb")),
            ),
            path::Step::RemoveKey => (
                "selects its pods again".into(),
                Some(EventBody::normal(
                    "GivenBack",
                    "Its connections go straight to its pods again",
                )),
            ),
        };
        cx.env.report(Notice::Wrote { function: service.log_name(), kind: sent.kind, what });
        if let (Some(event), Some(object)) = (event, &service.object) {
            self.queue_event(
                &cx.env,
                Subject { kind: Kind::Service, name: &service.name, uid: &object.uid },
                event,
            );
        }
    }

    fn on_workload_step(
        &mut self,
        cx: &mut Context,
        workload: &mut Workload,
        step: workload::Step,
        (sent, outcome): (&Sent, &Outcome),
    ) {
        let (reason, message) = match (step, outcome) {
            (workload::Step::Sleep, Outcome::Rejected(_)) => {
                return workload.scaler.on_scale_down_rejected();
            }
            (workload::Step::Sleep, Outcome::Unknown(_)) => {
                return workload.scaler.on_scale_down_unanswered();
            }
            (workload::Step::Sleep, Outcome::Applied(_)) => {
                let deed = if sent.kind == Kind::CronJob { "Suspended" } else { "Scaled to 0" };
                let why =
                    workload.directives.reason_to_sleep(&workload.scaler, workload.target().policy);
                workload.scaler.on_history_stored(cx.env.now);
                ("Sleeping", format!("{deed}, because {why}"))
            }
            (workload::Step::StoreHistory, Outcome::Applied(_)) => {
                return workload.scaler.on_history_stored(cx.env.now);
            }
            (workload::Step::RemoveHistory, Outcome::Applied(_)) => {
                return workload.on_history_removed(cx.env.now);
            }
            (workload::Step::Wake(_), Outcome::Applied(_)) if sent.kind == Kind::CronJob => {
                ("Waking", format!("Resumed, because {}", workload.demand()))
            }
            (workload::Step::Resize(replicas), Outcome::Rejected(_)) => {
                return cx.concurrency.on_resize_rejected(cx.env.now, &workload.name, replicas);
            }
            (
                workload::Step::Wake(replicas) | workload::Step::Resize(replicas),
                Outcome::Applied(Some(scale)),
            ) => {
                let version_before = sent.version.unwrap_or_default();
                workload.on_scaled(
                    cx.env.now,
                    version_before,
                    scale.metadata.resource_version,
                    replicas,
                );
                if step == workload::Step::Resize(replicas) {
                    let what = cx.concurrency.describe_resize(&workload.name, replicas);
                    return cx.env.report(Notice::Wrote {
                        function: workload.name.clone(),
                        kind: sent.kind,
                        what,
                    });
                }
                ("Waking", format!("Scaled to {replicas}, because {}", workload.demand()))
            }
            _ => return,
        };
        if let Some(object) = &workload.object {
            let subject = Subject { kind: object.kind, name: &object.name, uid: &object.uid };
            self.queue_event(&cx.env, subject, EventBody::normal(reason, &message));
        }
    }
}
