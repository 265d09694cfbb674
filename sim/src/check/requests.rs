//! Follows each request from its arrival at one of ebb's processes, through its wait, to its pod and its end.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call, CallId, Command, Input, Time};

use crate::model::fact::Fact;
use crate::model::{Model, pod_at};

/// A leader counts the last report of a silent follower for less than this.
pub(super) const MEMORY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Requests {
    pub(super) open: BTreeMap<CallId, Request>,
    /// Those that have ended within [`MEMORY`], each with when, in that order.
    ended: VecDeque<(Time, Request)>,
    /// The call that a client is about to make.
    announced: Option<(CallId, ObjectName)>,
}

pub(super) struct Request {
    /// The Function or the Service.
    pub(super) entrance: ObjectName,
    pub(super) process: u32,
    pub(super) arrived: Time,
    /// The id of its pod and when it was sent there. This is `None` while it waits.
    pub(super) sent: Option<(u64, Time)>,
    /// A pod has refused it, and it has come back to wait.
    pub(super) was_refused: bool,
}

impl Request {
    pub(super) fn is_at(&self, pod: u64) -> bool {
        self.sent.is_some_and(|(id, _)| id == pod)
    }
}

impl Requests {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        let now = model.now;
        match *fact {
            Fact::Visit(visit) => self.announced = Some((visit.call, visit.entrance.clone())),
            Fact::Told(_, Input::Call { id, call: Call::Reroute }, _) => {
                if let Some(request) = self.open.get_mut(id) {
                    request.sent = None;
                    request.was_refused = true;
                }
            }
            Fact::Told(process, Input::Call { id, .. }, _) => {
                if let Some((_, entrance)) = self.announced.take_if(|(call, _)| call == id) {
                    let request =
                        Request { entrance, process, arrived: now, sent: None, was_refused: false };
                    self.open.insert(*id, request);
                }
            }
            Fact::Commanded(_, Command::Answer { call, answer: Answer::Target(destination) }) => {
                if let Some(request) = self.open.get_mut(call) {
                    request.sent = pod_at(&destination.address).map(|(pod, _)| (pod, now));
                }
            }
            Fact::Told(_, Input::HangUp(id) | Input::Silent(id), _)
            | Fact::Commanded(_, Command::Answer { call: id, .. }) => {
                self.ended.extend(self.open.remove(id).map(|request| (now, request)));
            }
            Fact::Stopped { process, .. } => {
                let lost = self.open.extract_if(.., |_, it| it.process == process);
                self.ended.extend(lost.map(|(_, request)| (now, request)));
            }
            _ => {}
        }
        while self.ended.front().is_some_and(|&(at, _)| now - at > MEMORY) {
            self.ended.pop_front();
        }
    }

    /// How many requests to the entrance have been open at any time from that moment on.
    pub(super) fn count_since(&self, entrance: &ObjectName, moment: Time) -> usize {
        let ended = self.ended.iter().rev().take_while(|&&(at, _)| at >= moment).map(|(_, it)| it);
        self.open.values().chain(ended).filter(|it| it.entrance == *entrance).count()
    }
}
