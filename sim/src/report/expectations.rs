//! Counts the events that a scenario's `expect` names.

use std::collections::{BTreeMap, BTreeSet};

use ebb_core::api::{Kind, ObjectName};
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};
use serde_json::{Value, json};

use super::owner;
use super::service_narration::without_kind;
use crate::model::Model;
use crate::model::fact::{Actor, Change, Fact, PatState, handed_out, lease_writes};
use crate::scenario::{Event, Expectation, Ref};

/// An event, what it is of, and its detail.
type Seen = (Event, Option<String>, Value);

#[derive(Default)]
pub(super) struct Expectations {
    /// Each with how often its event has happened.
    counts: Vec<(Expectation, u64)>,
    /// The open calls for a function's address, and with no function those for a Pat.
    calls: BTreeMap<CallId, Option<ObjectName>>,
    live_leases: BTreeSet<String>,
    stored_leases: BTreeSet<String>,
}

impl Expectations {
    pub(super) fn new(all: &[Expectation]) -> Self {
        Self { counts: all.iter().map(|it| (it.clone(), 0)).collect(), ..Self::default() }
    }

    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        if self.counts.is_empty() {
            return;
        }
        let elapsed = model.now - Time::ZERO;
        for seen in self.events(fact) {
            for (expected, count) in &mut self.counts {
                let within =
                    expected.from.0 <= elapsed && expected.until.is_none_or(|it| elapsed <= it.0);
                *count += u64::from(within && is_match(expected, &seen));
            }
        }
    }

    /// What was seen in place of the first that is not met.
    pub(super) fn unmet(&self) -> Option<String> {
        self.counts.iter().find_map(|(expected, count)| match expected.times {
            None => (*count == 0).then(|| format!("there was no {expected}")),
            Some(times) => (*count != times)
                .then(|| format!("the count of {expected} is {count}, not {times}")),
        })
    }

    fn events(&mut self, fact: &Fact<'_>) -> Vec<Seen> {
        let seen = match *fact {
            Fact::Changed(change, Actor::Ebb | Actor::DeadEbb) => return of_write(change),
            Fact::Committed(_, writes) | Fact::Stored(_, writes) => {
                let writes = lease_writes(writes);
                return writes.filter_map(|(id, record)| self.of_lease(id, &record)).collect();
            }
            Fact::Told(_, Input::Call { id, call }, _) => {
                match call {
                    Call::Address { function, .. } => {
                        self.calls.insert(*id, Some(function.clone()))
                    }
                    Call::Pat { .. } => self.calls.insert(*id, None),
                    _ => None,
                };
                None
            }
            Fact::Commanded(_, Command::Answer { call, answer }) => self.of_answer(*call, answer),
            Fact::Commanded(_, Command::Report(Notice::Leading(true))) => {
                Some((Event::Leader, None, Value::Null))
            }
            Fact::Commanded(_, Command::Report(Notice::Replicas { .. })) => None,
            Fact::Commanded(_, Command::Report(notice)) => Some((
                Event::Log,
                notice.function().map(without_kind).as_ref().map(name),
                notice.to_string().into(),
            )),
            Fact::AnsweredByEbb { entrance, is_page } => {
                let event = if is_page { Event::WaitingPage } else { Event::Ignored };
                Some((event, Some(name(entrance)), Value::Null))
            }
            Fact::RequestEnded { function, failure, cold, .. } => {
                let event = if failure.is_some() { Event::Failed } else { Event::Served };
                let events = [event].into_iter().chain(cold.then_some(Event::Waited));
                return events.map(|event| (event, Some(name(function)), json!(failure))).collect();
            }
            Fact::LeaseAnswered { lease, answer: Some((_, Answer::Failed(cause))), .. } => {
                Some((Event::LeaseRefusal, Some(lease.to_string()), json!(cause.reason)))
            }
            Fact::Kill { job, accepted: true } => {
                Some((Event::Kill, Some(job.to_string()), Value::Null))
            }
            _ => None,
        };
        seen.into_iter().collect()
    }

    fn of_answer(&mut self, call: CallId, answer: &Answer) -> Option<Seen> {
        let function = self.calls.remove(&call)?.as_ref().map(name);
        let (event, detail) = match answer {
            Answer::Address(_) => (Event::Address, Value::Null),
            Answer::PatPods(reply) => (Event::PatPods, handed_out(reply).len().into()),
            Answer::Failed(cause) if function.is_some() => (Event::Refusal, json!(cause.reason)),
            Answer::Failed(cause) => (Event::PatRefusal, json!(cause.message)),
            _ => return None,
        };
        Some((event, function, detail))
    }

    fn of_lease(&mut self, id: &str, record: &Value) -> Option<Seen> {
        let is_first = self.stored_leases.insert(id.into());
        let event = match record["state"].as_str()? {
            "live" => self.live_leases.insert(id.into()).then_some(Event::LeaseStart),
            _ => (self.live_leases.remove(id) || is_first).then_some(Event::LeaseEnd),
        };
        Some((event?, Some(id.into()), Value::Null))
    }
}

fn of_write(change: &Change) -> Vec<Seen> {
    let kind = json!(change.kind);
    let mut events = match (&change.before, &change.after, change.scaling()) {
        _ if matches!(
            change.kind,
            Kind::Lease | Kind::Event | Kind::LeaseFence | Kind::LeaseTable
        ) =>
        {
            Vec::new()
        }
        (.., Some((from, to))) => {
            vec![(if to > from { Event::ScaleUp } else { Event::ScaleDown }, to.into())]
        }
        (None, ..) => vec![(Event::Create, kind)],
        (_, None, _) => vec![(Event::Delete, kind)],
        (Some(before), Some(after), _)
            if before.status["conditions"] != after.status["conditions"] =>
        {
            let conditions = after.status["conditions"].as_array().into_iter().flatten();
            let ready = conditions.filter(|it| it["type"] == "Ready");
            ready.map(|it| (Event::Condition, it["reason"].clone())).collect()
        }
        _ => vec![(Event::Update, kind)],
    };
    let suspension = change.suspension().map(|it| if it { Event::Suspend } else { Event::Resume });
    events.extend(suspension.map(|event| (event, Value::Null)));
    events.extend(change.rolls().then_some((Event::Rollout, Value::Null)));
    if let (Kind::Pat, Some(before), Some(after)) = (change.kind, &change.before, &change.after) {
        let [before, after] = [before, after].map(|pat| PatState::of(pat).required);
        events.extend((before != after).then(|| (Event::PatScale, after.into())));
    }
    let function = owner(change).as_ref().map(name);
    events.into_iter().map(|(event, detail)| (event, function.clone(), detail)).collect()
}

fn name(function: &ObjectName) -> String {
    function.to_string()
}

fn is_match(expected: &Expectation, (event, of, detail): &Seen) -> bool {
    let is_subject = |wanted: &String| {
        of.as_ref().is_some_and(|of| {
            of == wanted || Ref::parse(wanted).is_ok_and(|function| *of == name(&function.0))
        })
    };
    let is_detail = |wanted: &Value| match detail.as_str().zip(wanted.as_str()) {
        Some((text, part)) if event.has_text() => text.contains(part),
        _ => detail == wanted,
    };
    expected.event == *event
        && expected.of.as_ref().is_none_or(is_subject)
        && expected.with.as_ref().is_none_or(is_detail)
}
