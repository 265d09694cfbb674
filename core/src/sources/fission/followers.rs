//! What ebb's leader and its followers tell each other about functions.
//!
//! A follower reports which functions have been used, and which it has paused. The leader replies
//! with the functions to pause and to resume. [`Pause`](crate::election::Pause) explains why.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::{Name, ObjectName};
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::election::Role;
use crate::{FollowerReport, LeaderReply};

/// How often the leader checks whether the followers that have not confirmed a pause are dead.
const RECHECK: Duration = Duration::from_secs(1);
/// No ticket has this value. A former leader reports it for a scale-down of its own that is in doubt.
const NO_TICKET: u64 = 0;

#[derive(Default)]
pub(super) struct Coordination {
    /// On the leader, these are the workloads that it wants paused, each with its ticket.
    tickets: BTreeMap<Key, u64>,
    /// On a follower, these are the workloads that it has paused.
    paused: BTreeMap<Key, u64>,
    /// The functions that have been used on this follower since its last report.
    used: BTreeSet<ObjectName>,
    /// The functions whose address it has given to a router since then.
    addressed: BTreeSet<ObjectName>,
    /// A request, or the leader, is waiting for the next report.
    is_urgent: bool,
}

impl Coordination {
    /// Issues or withdraws the workload's ticket.
    pub(super) fn reconcile(&mut self, cx: &mut Context, key: Key, workload: &mut Workload) {
        if cx.role != Role::Leader {
            let needs_the_leader =
                workload.pause.awaits_the_leader() || workload.resources.replicas() == 0;
            self.is_urgent |= needs_the_leader && workload.backend.waiting() > 0;
        } else if !workload.scaler.is_going_to_sleep()
            && !workload.scaler.is_due_to_sleep(cx.env.now, &workload.target())
        {
            workload.pause.ticket = None;
            self.tickets.remove(&key);
        } else if workload.pause.ticket.is_none() {
            // Every JSON reader keeps a number of 53 bits whole.
            let ticket = cx.env.random.u64(1..1 << 53);
            workload.pause.ticket = Some(ticket);
            if self.tickets.is_empty() {
                cx.env.timers.set(Timer::Pauses, Some(cx.env.now + RECHECK));
            }
            self.tickets.insert(key, ticket);
        }
    }

    pub(super) fn on_role_change(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        before: Role,
    ) {
        self.tickets.clear();
        for key in workloads.keys() {
            let workload = &mut workloads[key];
            if cx.role.writes() {
                workload.take_over(cx, self.used.contains(workload.name()));
            } else if before.writes() && workload.step_down() {
                self.paused.insert(key, NO_TICKET);
            }
            cx.env.timers.set(Timer::Workload(key), Some(cx.env.now));
        }
        if cx.role.writes() {
            workloads.leading_since = cx.env.now;
            self.paused.clear();
            self.used.clear();
            self.addressed.clear();
        }
    }

    pub(super) fn recheck_pauses(&self, env: &mut Env, workloads: &mut Workloads) {
        self.tickets.keys().for_each(|&key| workloads.mark_dirty(key));
        if !self.tickets.is_empty() {
            env.timers.set(Timer::Pauses, Some(env.now + RECHECK));
        }
    }

    /// The leader takes a follower's report.
    pub(super) fn on_report(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        report: &FollowerReport,
    ) -> LeaderReply {
        for function in &report.used {
            let Some(key) = workloads.of_function(function) else { continue };
            workloads.on_demand(&mut cx.env, key, None);
            let workload = &mut workloads[key];
            if !workload.scaler.is_going_to_sleep() && workload.pause.ticket.take().is_some() {
                self.tickets.remove(&key);
                workloads.mark_dirty(key);
            }
        }
        for function in &report.addressed {
            if let Some(key) = workloads.of_function(function) {
                workloads[key].give_address(cx);
            }
        }
        let mut resume = Vec::new();
        for (function, reported) in &report.paused {
            let key = workloads.of_function(function);
            match key.and_then(|key| self.tickets.get_key_value(&key)) {
                Some((&key, ticket)) if ticket == reported => workloads.mark_dirty(key),
                Some(_) => {}
                None => {
                    let version = key.map(|key| workloads[key].resources.deployment_version());
                    resume.push((function.clone(), version.unwrap_or_default()));
                }
            }
        }
        LeaderReply { pause: with_names(&self.tickets, workloads), resume }
    }

    /// A follower keeps the use for its next report. The leader has counted it already.
    pub(super) fn note_use(&mut self, cx: &Context, function: &ObjectName) {
        if !cx.role.writes() {
            self.used.insert(function.clone());
        }
    }

    pub(super) fn is_report_urgent(&self) -> bool {
        self.is_urgent
    }

    /// If the report does not get through, it must be given back to [`Self::on_report_lost`].
    pub(super) fn take_report(
        &mut self,
        workloads: &Workloads,
        with_requests: BTreeSet<Key>,
    ) -> FollowerReport {
        let mut used = std::mem::take(&mut self.used);
        used.extend(with_requests.into_iter().map(|key| workloads[key].name().clone()));
        self.paused.retain(|&key, _| workloads.get(key).is_some());
        self.is_urgent = false;
        FollowerReport {
            used: used.into_iter().collect(),
            paused: with_names(&self.paused, workloads),
            addressed: std::mem::take(&mut self.addressed).into_iter().collect(),
            ..FollowerReport::default()
        }
    }

    pub(super) fn on_report_lost(&mut self, workloads: &Workloads, report: FollowerReport) {
        let exists = |function: &ObjectName| workloads.of_function(function).is_some();
        self.used.extend(report.used.into_iter().filter(exists));
        self.addressed.extend(report.addressed.into_iter().filter(exists));
    }

    pub(super) fn on_leader_reply(&mut self, workloads: &mut Workloads, reply: LeaderReply) {
        let resumed = BTreeMap::from_iter(reply.resume);
        for key in Vec::from_iter(self.paused.keys().copied()) {
            let Some(workload) = workloads.get_mut(key) else { continue };
            if let Some(&version) = resumed.get(workload.name()) {
                workload.pause.resume_at(version);
                self.paused.remove(&key);
            }
            workloads.mark_dirty(key);
        }
        for (function, ticket) in reply.pause {
            if let Some(key) = workloads.of_function(&function)
                && workloads[key].backend.in_flight() == 0
            {
                workloads[key].pause.begin();
                self.is_urgent |= self.paused.insert(key, ticket) != Some(ticket);
            }
        }
    }

    /// A follower that can reach no leader goes on serving whatever is awake.
    pub(super) fn resume_all(&mut self, workloads: &mut Workloads) {
        for key in std::mem::take(&mut self.paused).into_keys() {
            if let Some(workload) = workloads.get_mut(key) {
                workload.pause.resume();
                workloads.mark_dirty(key);
            }
        }
    }

    /// Such a follower also gives a router the address of a function that is awake.
    pub(super) fn address_without_leader(
        &mut self,
        cx: &Context,
        workloads: &Workloads,
        function: &ObjectName,
        uid: Option<&Name>,
    ) -> Option<Name> {
        let workload = &workloads[workloads.of_function(function)?];
        let availability = workload.availability();
        if !workload.resources.has_uid(uid)
            || !availability.can_serve()
            || availability.is_paused(cx)
        {
            return None;
        }
        self.used.insert(function.clone());
        self.addressed.insert(function.clone());
        Some(workload.resources.address.clone())
    }
}

fn with_names(tickets: &BTreeMap<Key, u64>, workloads: &Workloads) -> Vec<(ObjectName, u64)> {
    tickets
        .iter()
        .filter_map(|(&key, &ticket)| Some((workloads.get(key)?.name().clone(), ticket)))
        .collect()
}
