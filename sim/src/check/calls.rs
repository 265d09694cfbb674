//! Tracks the calls that a process has yet to answer, and counts each as a use of its function.

use std::time::Duration;

use ebb_core::{Answer, Call, CallId, Time};

use super::case::Case;
use super::cases::Cases;
use super::process::Process;
use super::reports::Use;
use crate::model::workload_at;

pub(super) struct OpenCall {
    pub(super) arrived: Time,
    /// The function whose address it asks for, if that has ever existed.
    pub(super) case: Option<usize>,
    /// The functions that ebb may take it to be a use of.
    pub(super) may_use: Vec<usize>,
    /// The longest wait that its function has allowed since it arrived.
    pub(super) patience: Duration,
    pub(super) by_gateway: bool,
    /// Another replica made it.
    pub(super) from_peer: bool,
    /// Only a leader can answer it, and this process has not led all the time.
    pub(super) for_the_leader: bool,
    /// This process has led at some time since it arrived.
    pub(super) was_taken: bool,
}

/// The call as its first caller made it.
pub(super) fn unwrapped(call: &Call) -> &Call {
    if let Call::Relayed(call) = call { call } else { call }
}

impl Process {
    pub(super) fn on_call(&mut self, now: Time, cases: &Cases, id: CallId, call: &Call) {
        let by_gateway =
            matches!(call, Call::ForwardFrom { .. } | Call::Connect { .. } | Call::Reroute);
        let from_peer = matches!(call, Call::Relayed(_) | Call::Traffic(_));
        let index = |case: &Case| case.index;
        let (case, mut may_use) = match unwrapped(call) {
            Call::Address { function, uid: None, .. } => {
                (None, cases.named(function).map(index).collect())
            }
            Call::Address { uid: Some(uid), .. } => (cases.of_uid(uid).map(index), Vec::new()),
            Call::ForwardFrom { function, token, .. } => {
                let known = cases.named(function).rfind(|case| self.told(case).ours.is_some());
                (known.filter(|case| self.told(case).admits(token.as_ref())).map(index), Vec::new())
            }
            Call::Connect { port, .. } => {
                let mut named = self.ports.get(port).into_iter().flat_map(|name| cases.named(name));
                (named.rfind(|case| self.told(case).asks_for_service()).map(index), Vec::new())
            }
            Call::Reroute => (self.put_down(now, cases, id), Vec::new()),
            Call::Tap(addresses) => {
                let tapped = addresses.iter().filter_map(|it| cases.of_workload(&workload_at(it)));
                (None, tapped.map(index).collect())
            }
            _ => (None, Vec::new()),
        };
        may_use.extend(case);
        let mut patience = Duration::from_secs(120);
        for &index in &may_use {
            let told = &mut self.told[index];
            told.entitled = true;
            // With no UID the function is gone, though ebb may not know that yet.
            if !matches!(unwrapped(call), Call::Address { uid: None, .. }) {
                told.waiting += u32::from(case.is_some());
                patience = told.policy.map_or(patience, |policy| policy.start_timeout);
                self.demand(now, &cases.all[index], by_gateway);
            }
        }
        let for_the_leader = !by_gateway && !self.leads();
        let open = OpenCall {
            arrived: now,
            case,
            may_use,
            patience,
            by_gateway,
            from_peer,
            for_the_leader,
            was_taken: self.leads(),
        };
        self.calls.insert(id, open);
    }

    pub(super) fn on_hang_up(&mut self, now: Time, cases: &mut Cases, id: CallId) {
        self.hung_up = Some(id).filter(|id| self.calls.contains_key(id));
        self.close(now, cases, id);
        self.put_down(now, cases, id);
    }

    pub(super) fn on_answer(&mut self, now: Time, cases: &mut Cases, id: CallId, answer: &Answer) {
        let case = self.close(now, cases, id);
        match answer {
            Answer::Target(_) => {
                if let Some(index) = case {
                    self.told[index].carrying += 1;
                    self.carried.insert(id, index);
                }
            }
            // One that is only passed on was counted when the leader gave it.
            Answer::Address(address) if self.reply.as_ref() != Some(answer) => {
                // The call may have been made before its function existed.
                let Some(case) = cases.of_workload(&workload_at(address)) else { return };
                self.demand(now, case, false);
                self.told[case.index].give_address(now);
                if !self.leads() {
                    self.reports.note(case.index, Use { at: Some(now), address_at: Some(now) });
                }
            }
            _ => {}
        }
    }

    /// A follower owes the leader a report of what happens at its gateway.
    fn demand(&mut self, now: Time, case: &Case, by_gateway: bool) {
        self.told[case.index].on_demand(now, &case.truth);
        if by_gateway && !self.leads() {
            self.reports.note(case.index, Use { at: Some(now), address_at: None });
        }
    }

    /// Returns the case that the call waited for.
    fn close(&mut self, now: Time, cases: &mut Cases, id: CallId) -> Option<usize> {
        let call = self.calls.remove(&id)?;
        // A new leader takes the calls that it was holding at a moment that nothing shows.
        if call.for_the_leader && self.leads() {
            for &index in &call.may_use {
                self.told[index].perhaps_use(now);
                self.told[index].entitled = true;
            }
        }
        let index = call.case?;
        self.told[index].waiting -= 1;
        cases.all[index].truth.changed_at = now;
        if call.by_gateway && !self.leads() {
            self.reports.note(index, Use::default());
        }
        Some(index)
    }

    /// The end of a request counts as use.
    fn put_down(&mut self, now: Time, cases: &Cases, id: CallId) -> Option<usize> {
        let index = self.carried.remove(&id)?;
        let told = &mut self.told[index];
        told.carrying -= 1;
        told.carried_until = Some(now);
        self.demand(now, &cases.all[index], true);
        Some(index)
    }
}
