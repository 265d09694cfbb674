//! Functions on several replicas: the leader closes each on all of them before it scales it down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Functions;
use super::workload::{Bar, Workload};
use crate::api::{Name, ObjectName};
use crate::base::{Key, Timer};
use crate::context::Context;
use crate::replicas::Duty;
use crate::{Orders, Traffic};

/// How often the leader looks whether those who have not confirmed are to be presumed dead.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Closing {
    /// The leader's: the workloads that have a ticket.
    tickets: BTreeMap<Key, u64>,
    /// A follower's: those that are closed, and those used since its last report.
    closed: BTreeMap<Key, u64>,
    pub(super) used: BTreeSet<ObjectName>,
    addressed: BTreeSet<ObjectName>,
    /// A request or the leader waits for the next report.
    pub(super) urgent: bool,
}

impl Closing {
    /// Comes with each review, before the plan.
    pub(super) fn follow(&mut self, cx: &mut Context, key: Key, workload: &mut Workload) {
        if cx.duty != Duty::Leading {
            self.urgent |= workload.needs_the_leader();
        } else if !workload.needs_ticket(cx.env.now) {
            workload.traffic.ticket = None;
            self.tickets.remove(&key);
        } else if workload.traffic.ticket.is_none() {
            // 53 bits, which every JSON reader keeps whole.
            let ticket = *workload.traffic.ticket.insert(cx.env.random.u64(1..1 << 53));
            if self.tickets.is_empty() {
                cx.env.timers.set(Timer::Closings, Some(cx.env.now + RECHECK));
            }
            self.tickets.insert(key, ticket);
        }
    }
}

impl Functions {
    /// The duty in `cx` has changed. Returns once each workload is set to be reviewed.
    pub(crate) fn change_duty(&mut self, cx: &mut Context, before: Duty) {
        self.closing.tickets.clear();
        if cx.duty.writes() {
            (self.started, self.closing.closed) = (cx.env.now, BTreeMap::new());
        }
        for &key in self.by_workload.values() {
            let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
            if cx.duty.writes() {
                workload.take_over(cx, self.closing.used.contains(workload.function_name()));
            } else if before.writes() && workload.step_down() {
                self.closing.closed.insert(key, 0);
            }
            cx.env.timers.set(Timer::Workload(key), Some(cx.env.now));
        }
        if cx.duty.writes() {
            self.closing.used.clear();
            self.closing.addressed.clear();
        }
        self.queue = Default::default();
        self.callers.drop_unsent_lookups();
        self.queue_releases(cx);
        self.queue_pod_events(cx);
    }

    pub(crate) fn has_writes_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(crate) fn recheck_closings(&mut self, cx: &mut Context) {
        self.marked.extend(self.closing.tickets.keys());
        cx.env.timers.set(
            Timer::Closings,
            (!self.closing.tickets.is_empty()).then_some(cx.env.now + RECHECK),
        );
    }

    /// The leader takes a follower's report.
    pub(crate) fn on_traffic(&mut self, cx: &mut Context, report: &Traffic) -> Orders {
        for &key in report.used.iter().filter_map(|function| self.by_function.get(function)) {
            let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
            if workload.on_use(&mut cx.env, None) {
                self.marked.insert(key);
            }
            if !workload.is_lowering() && workload.traffic.ticket.take().is_some() {
                self.closing.tickets.remove(&key);
                self.marked.insert(key);
            }
        }
        for &key in report.addressed.iter().filter_map(|function| self.by_function.get(function)) {
            self.workloads.get_mut(key).expect("an index holds only live keys").give_address(cx);
        }
        let ticket_of = |function| self.closing.tickets.get(self.by_function.get(function)?);
        let mut orders = Orders::default();
        for (function, ticket) in &report.closed {
            let workload = self
                .by_function
                .get(function)
                .and_then(|&key| Some((key, self.workloads.get(key)?)));
            match (ticket_of(function), workload) {
                (Some(current), Some((key, _))) if current == ticket => _ = self.marked.insert(key),
                (Some(_), _) => {}
                (None, found) => orders.reopen.push((
                    function.clone(),
                    found.map(|(_, it)| it.deployment_version()).unwrap_or_default(),
                )),
            }
        }
        let named =
            |(&key, &ticket)| Some((self.workloads.get(key)?.function_name().clone(), ticket));
        orders.close = self.closing.tickets.iter().filter_map(named).collect();
        orders
    }

    pub(crate) fn is_report_urgent(&self) -> bool {
        self.closing.urgent
    }

    /// A follower's report. If it does not get through, it comes back to [`Self::keep_unreported`].
    pub(crate) fn take_traffic(&mut self) -> Traffic {
        let name = |key| self.workloads.get(key).map(|workload| workload.function_name().clone());
        let mut used = std::mem::take(&mut self.closing.used);
        used.extend(
            BTreeSet::from_iter(self.visits.values().map(|visit| visit.workload))
                .into_iter()
                .filter_map(name),
        );
        self.closing.closed.retain(|&key, _| self.workloads.get(key).is_some());
        let closed =
            self.closing.closed.iter().filter_map(|(&key, &ticket)| Some((name(key)?, ticket)));
        self.closing.urgent = false;
        Traffic {
            used: used.into_iter().collect(),
            closed: closed.collect(),
            addressed: std::mem::take(&mut self.closing.addressed).into_iter().collect(),
            ..Traffic::default()
        }
    }

    pub(crate) fn keep_unreported(&mut self, report: Traffic) {
        let exists = |function: &ObjectName| self.by_function.contains_key(function);
        self.closing.used.extend(report.used.into_iter().filter(exists));
        self.closing.addressed.extend(report.addressed.into_iter().filter(exists));
    }

    /// With no leader to ask, a router still gets the address of what is awake.
    pub(crate) fn address_unled(
        &mut self,
        cx: &Context,
        function: &ObjectName,
        uid: Option<&Name>,
    ) -> Option<Name> {
        let workload = self.workloads.get(*self.by_function.get(function)?)?;
        let is_meant =
            uid.is_none_or(|uid| workload.identity.as_ref().is_some_and(|it| it.uid == *uid));
        (is_meant && workload.can_serve() && !workload.is_barred(cx)).then(|| {
            self.closing.used.insert(function.clone());
            self.closing.addressed.insert(function.clone());
            workload.address.clone()
        })
    }

    pub(crate) fn obey(&mut self, orders: Orders) {
        let reopened = BTreeMap::from_iter(orders.reopen);
        for (key, _) in self.closing.closed.clone() {
            let Some(workload) = self.workloads.get_mut(key) else { continue };
            if let Some(&version) = reopened.get(workload.function_name()) {
                workload.traffic.bar = Some(Bar::Until(version));
                self.closing.closed.remove(&key);
            }
            self.marked.insert(key);
        }
        for (function, ticket) in orders.close {
            let Some(&key) = self.by_function.get(&function) else { continue };
            let workload = self.workloads.get_mut(key).expect("an index holds only live keys");
            if workload.close() {
                self.closing.urgent |= self.closing.closed.insert(key, ticket) != Some(ticket);
            }
        }
    }

    /// With no leader to hear from, whatever is awake goes on being served.
    pub(crate) fn reopen_all(&mut self) {
        for key in std::mem::take(&mut self.closing.closed).into_keys() {
            if let Some(workload) = self.workloads.get_mut(key) {
                workload.traffic.bar = None;
                self.marked.insert(key);
            }
        }
    }
}
