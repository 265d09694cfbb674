use std::collections::BTreeMap;

use super::budget::Budget;
use crate::api::{Kind, ObjectName, Request, RequestId, Response, Subresource, Version};
use crate::base::Env;
use crate::{Command, Config};

/// The only place where a request is made. It numbers them, and routes their responses.
pub(super) struct Gate {
    pub(super) budget: Budget,
    open: BTreeMap<RequestId, Sender>,
    sent: u64,
}

#[derive(Clone)]
pub(super) enum Sender {
    Handshake,
    Feed(usize),
    Single(Single),
}

/// A request about one object.
#[derive(Clone)]
pub(super) struct Single {
    pub(super) kind: Kind,
    pub(super) name: ObjectName,
    pub(super) subresource: Option<Subresource>,
    pub(super) permission: (&'static str, &'static str),
    /// The object's version in the view when the request left.
    pub(super) held: Option<Version>,
}

impl Gate {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            budget: Budget::new(config.api_rate, config.api_burst),
            open: BTreeMap::new(),
            sent: 0,
        }
    }

    pub(super) fn send(&mut self, env: &mut Env, sender: Sender, request: Request) -> RequestId {
        if matches!(sender, Sender::Single(_)) {
            self.budget.spend(env.now);
        }
        self.sent += 1;
        let id = RequestId(self.sent);
        self.open.insert(id, sender);
        env.outbox.push_back(Command::Request { id, request });
        id
    }

    /// Finds who sent a request, and closes it if this is its last response.
    pub(super) fn route(&mut self, id: RequestId, response: &Response) -> Option<Sender> {
        if !matches!(response, Response::Done(_)) {
            return self.open.get(&id).cloned();
        }
        let sender = self.open.remove(&id)?;
        if matches!(sender, Sender::Single(_)) {
            self.budget.release();
        }
        Some(sender)
    }
}
