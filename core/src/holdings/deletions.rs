//! Deletes the objects of ended leases. Each is tried by itself, so one that will not go holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::object::{Held, Id, describe};
use crate::api::{Outcome, RequestId, Verb};
use crate::base::{Backoff, Deadlines};
use crate::context::Context;
use crate::kube::{Freshness, Priority};
use crate::{Notice, Time};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(30) };
/// An object that is still there after this long is reported. A namespace with pods can take minutes.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Deletions {
    /// The objects that must go. Each is in one of the other collections too, unless there is nothing more to do.
    wanted: BTreeSet<Id>,
    ready: BTreeSet<Id>,
    /// These wait for a watch to catch up.
    parked: BTreeSet<Id>,
    resting: Deadlines<Id>,
    in_flight: BTreeMap<RequestId, Id>,
}

impl Deletions {
    pub(super) fn reconsider(&mut self, id: &Id, is_wanted: bool) {
        self.parked.remove(id);
        self.resting.set(id, None);
        for set in [&mut self.wanted, &mut self.ready] {
            _ = if is_wanted { set.insert(id.clone()) } else { set.remove(id) };
        }
    }

    pub(super) fn unpark(&mut self) {
        self.ready.append(&mut self.parked);
    }

    /// Sends what the API budget allows, and returns when there will be more to do.
    pub(super) fn work(
        &mut self,
        cx: &mut Context,
        objects: &mut BTreeMap<Id, Held>,
    ) -> Option<Time> {
        let now = cx.env.now;
        // An ebb that has lost the lease store cannot know that an id has not been taken again.
        if !cx.role.writes() || now >= cx.leases_known_until {
            return None;
        }
        self.ready.extend(std::iter::from_fn(|| self.resting.pop_due(now)));
        while !self.ready.is_empty() {
            let room_at = cx.kube.room_at(now, Priority::Upkeep)?;
            if room_at > now {
                return Some(room_at);
            }
            let id = self.ready.pop_first()?;
            if let Some(held) = objects.get_mut(&id) {
                self.advance(cx, &id, held);
            }
        }
        self.resting.next()
    }

    pub(super) fn on_outcome(
        &mut self,
        cx: &mut Context,
        objects: &mut BTreeMap<Id, Held>,
        request: RequestId,
        outcome: &Outcome,
    ) {
        let Some(id) = self.in_flight.remove(&request) else { return };
        let error = match outcome {
            Outcome::Applied(_) => None,
            Outcome::Rejected(rejection) => Some(rejection.message.clone()),
            Outcome::Unknown(error) => Some(error.clone()),
        };
        if error.is_none() {
            cx.env.report(Notice::Released { object: describe(&cx.kube, &id) });
        }
        let Some(Held { attempts, .. }) = objects.get_mut(&id) else { return };
        attempts.count += 1;
        // After a success the watch is about to show the object gone.
        let pause = if error.is_none() {
            RETRY.longest
        } else {
            RETRY.pause(attempts.count, &mut cx.env.random)
        };
        (attempts.not_before, attempts.error) = (cx.env.now + pause, error);
        self.reconsider(&id, self.wanted.contains(&id));
    }

    fn advance(&mut self, cx: &mut Context, id @ (kind, name): &Id, held: &mut Held) {
        let now = cx.env.now;
        let overdue_at = *held.attempts.began.get_or_insert(now) + PATIENCE;
        if let Some(hindrance) = held.hindrance().filter(|_| overdue_at <= now)
            && !std::mem::replace(&mut held.attempts.is_reported, true)
        {
            let object = describe(&cx.kube, id);
            cx.env.report(Notice::Unreleased { object, lease: held.lease.clone(), hindrance });
        }
        let freshness = cx
            .kube
            .freshness(*kind, &name.namespace)
            .min(cx.namespaces.freshness(&cx.kube, &name.namespace));
        if held.finalizers.is_some() {
            self.resting.set(id, (!held.attempts.is_reported).then_some(overdue_at));
        } else if now < held.attempts.not_before {
            self.resting.set(id, Some(held.attempts.not_before));
        } else if freshness < Freshness::Current {
            self.parked.insert(id.clone());
        } else if !self.in_flight.values().any(|it| it == id) {
            let verb = Verb::Delete {
                name: name.name.clone(),
                uid: held.uid.clone(),
                version: Some(held.version),
            };
            let request = cx.kube.request_for(*kind, name, verb);
            self.in_flight.insert(cx.kube.send(&mut cx.env, request), id.clone());
        }
    }
}
