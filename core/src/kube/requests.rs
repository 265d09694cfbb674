//! The one place where a request to the API server is made. It numbers the requests, counts them
//! against the budget, and remembers who is to get their responses.

use std::collections::BTreeMap;

use super::Resource;
use super::budget::Budget;
use crate::api::{Name, ObjectName, Request, RequestId, Response, Subresource, Version};
use crate::base::{Env, Key};
use crate::{Command, Config};

pub(super) struct Requests {
    pub(super) budget: Budget,
    in_flight: BTreeMap<RequestId, Sender>,
    sent: u64,
}

#[derive(Clone)]
pub(super) enum Sender {
    VersionCheck,
    Discovery,
    Reflector(Key),
    Object(ObjectRequest),
}

/// A request about one object. Only these may count against the budget.
#[derive(Clone)]
pub(super) struct ObjectRequest {
    pub(super) resource: Resource,
    pub(super) name: ObjectName,
    pub(super) subresource: Option<Subresource>,
    pub(super) permission: (&'static str, Name),
    /// The version that the store had of the object when the request was sent.
    pub(super) version_when_sent: Option<Version>,
    pub(super) is_budgeted: bool,
}

impl Sender {
    fn is_budgeted(&self) -> bool {
        matches!(self, Self::Object(request) if request.is_budgeted)
    }
}

impl Requests {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            budget: Budget::new(config.api_rate, config.api_burst),
            in_flight: BTreeMap::new(),
            sent: 0,
        }
    }

    pub(super) fn send(&mut self, env: &mut Env, sender: Sender, request: Request) -> RequestId {
        if sender.is_budgeted() {
            self.budget.on_sent(env.now);
        }
        self.sent += 1;
        let id = RequestId(self.sent);
        self.in_flight.insert(id, sender);
        env.outbox.push_back(Command::Request { id, request });
        id
    }

    /// Closes a reflector's watch. Any response that still arrives for it is dropped.
    pub(super) fn cancel(&mut self, env: &mut Env, id: RequestId) {
        self.in_flight.remove(&id);
        env.outbox.push_back(Command::Cancel(id));
    }

    /// Finds who sent a request, and forgets the request if this is its last response.
    pub(super) fn sender_of(&mut self, id: RequestId, response: &Response) -> Option<Sender> {
        if !matches!(response, Response::Done(_)) {
            return self.in_flight.get(&id).cloned();
        }
        let sender = self.in_flight.remove(&id)?;
        if sender.is_budgeted() {
            self.budget.on_finished();
        }
        Some(sender)
    }
}
