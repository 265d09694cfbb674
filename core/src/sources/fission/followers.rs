//! What ebb's leader and its followers tell each other about functions. That is the exchange of
//! [`Pauses`], and the addresses that a follower has given to routers.

use std::collections::BTreeSet;

use super::workload::Workload;
use super::workloads::Workloads;
use crate::api::{Name, ObjectName};
use crate::base::{Key, Timer};
use crate::context::Context;
use crate::election::Role;
use crate::sources::pauses::{Needs, Pauses, open_requests};
use crate::{FollowerReport, LeaderReply};

pub(super) struct Coordination {
    pub(super) pauses: Pauses,
    /// The functions whose address this follower has given to a router since its last report.
    addressed: BTreeSet<ObjectName>,
}

impl Default for Coordination {
    fn default() -> Self {
        Self { pauses: Pauses::new(Timer::Pauses), addressed: BTreeSet::new() }
    }
}

impl Coordination {
    pub(super) fn reconcile(&mut self, cx: &mut Context, key: Key, workload: &mut Workload) {
        let scaler = &workload.scaler;
        let needs = Needs {
            is_sleepy: scaler.is_going_to_sleep()
                || scaler.is_due_to_sleep(cx.env.now, &workload.target()),
            has_waiting_requests: workload.backend.waiting() > 0,
            replicas: workload.resources.replicas(),
        };
        self.pauses.reconcile(cx, key, &mut workload.pause, &needs);
    }

    pub(super) fn on_role_change(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        before: Role,
    ) {
        let keys = workloads.keys();
        if cx.role.writes() {
            let used = self.pauses.take_over();
            for &key in &keys {
                let workload = &mut workloads[key];
                workload.take_over(cx, used.contains(workload.name()));
            }
            workloads.leading_since = cx.env.now;
            self.addressed.clear();
        } else if before.writes() {
            self.pauses.step_down(keys.iter().copied().filter(|&key| workloads[key].step_down()));
        }
        for key in keys {
            cx.env.timers.set(Timer::Workload(key), Some(cx.env.now));
        }
    }

    /// The leader handles a follower's report.
    pub(super) fn on_report(
        &mut self,
        cx: &mut Context,
        workloads: &mut Workloads,
        report: &FollowerReport,
    ) -> LeaderReply {
        self.pauses.on_uses(&mut cx.env, workloads, &report.used, report);
        for function in &report.addressed {
            if let Some(key) = workloads.of_function(function) {
                workloads[key].give_address(cx);
            }
        }
        let (pause, resume) = self.pauses.on_pauses(workloads, &report.paused);
        LeaderReply { pause, resume, ..LeaderReply::default() }
    }

    /// If the report does not get through, it must be given back to [`Self::on_report_lost`].
    pub(super) fn take_report(
        &mut self,
        workloads: &Workloads,
        with_requests: BTreeSet<Key>,
    ) -> FollowerReport {
        let (used, paused) = self.pauses.take_report(workloads, &with_requests);
        let mut report = FollowerReport {
            used,
            paused,
            open: open_requests(workloads, &with_requests),
            addressed: std::mem::take(&mut self.addressed).into_iter().collect(),
            ..FollowerReport::default()
        };
        self.pauses.add_clients_to(&mut report);
        report
    }

    pub(super) fn on_report_lost(&mut self, workloads: &Workloads, report: &FollowerReport) {
        self.pauses.on_report_lost(workloads, &report.used);
        let exists = |function: &&ObjectName| workloads.of_function(function).is_some();
        self.addressed.extend(report.addressed.iter().filter(exists).cloned());
    }

    /// A follower that can reach no leader gives a router the address of a function that is awake.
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
        self.pauses.note_use(cx, function);
        self.addressed.insert(function.clone());
        Some(workload.resources.address.clone())
    }
}
