//! Joins the leases to their store, and to what they hold. The leases learn whether anything is still held and
//! when it is used. The functions and the other objects learn the state of their leases.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Core;
use super::shutdown::Stage;
use crate::api::{ApiResource, Kind, Name, ObjectName};
use crate::context::Context;
use crate::holdings::Warnings;
use crate::leases::{LeaseCall, Leases};
use crate::{Answer, CallId, Cause, HeldObject, HoldingsReport, LeaseState, Notice, Reason};

const REPORTED_OBJECTS_MAX: usize = 1_000;

impl Core {
    pub(super) fn work_on_leases(&mut self) {
        let leaving = self.is_leaving() || !self.cx.role.writes();
        self.renew_used_leases();
        let Self {
            cx,
            functions,
            holdings,
            leases: Some(leases),
            yuanrong,
            stage: Stage::Starting | Stage::Serving | Stage::Draining { .. },
            ..
        } = self
        else {
            while self.poll_lease_to_check().is_some() {}
            self.kept_asleep.clear();
            return;
        };
        let (kube, namespaces) = (&cx.kube, &cx.namespaces);
        yuanrong.work_with(&mut cx.env, leases, leaving, &|lease| {
            functions.may_be_held_by(kube, namespaces, lease)
                || holdings.may_be_held_by(kube, lease)
        });
        leases.send_to_kubernetes(|request| cx.kube.send_outside_budget(&mut cx.env, request));

        let known_before = std::mem::replace(&mut cx.leases_known_until, leases.serving_until());
        let had_lapsed = known_before != cx.leases_known_until
            && known_before.min(cx.leases_known_until) <= cx.env.now;
        if leases.poll_all_changed() || had_lapsed {
            functions.check_all_leases();
            holdings.check_all_leases();
        }
        if leases.has_any_renewed_on_use() {
            cx.env.used.get_or_insert_default();
        }
        while let Some(lease) = self
            .leases
            .as_mut()
            .and_then(Leases::poll_changed)
            .or_else(|| self.poll_lease_to_check())
        {
            self.check_lease(&lease);
        }
        while let Some(lease) = self.warnings.poll_lease_to_review(self.cx.env.now) {
            self.review_lease(&lease);
        }
    }

    pub(super) fn on_lease_call(&mut self, id: CallId, call: LeaseCall) -> Result<(), Cause> {
        let Self { cx: Context { env, kube, namespaces, .. }, functions, holdings, leases, .. } =
            self;
        leases.as_mut().ok_or_else(leases_are_off)?.on_call(env, id, call, &|lease| {
            functions.may_be_held_by(kube, namespaces, lease)
                || holdings.may_be_held_by(kube, lease)
        })
    }

    pub(super) fn describe_holdings(&self, lease: &Name) -> Result<Answer, Cause> {
        let report =
            self.leases.as_ref().ok_or_else(leases_are_off)?.describe_any(&self.cx.env, lease)?;
        let functions = self.functions.held_by(lease).map(|(name, _)| HeldObject {
            resource: ApiResource::of(Kind::Function).to_string().into(),
            namespace: Some(name.namespace.clone()),
            name: name.name.clone(),
            note: None,
        });
        let mut all = functions.chain(self.holdings.report(&self.cx.kube, lease));
        let objects = all.by_ref().take(REPORTED_OBJECTS_MAX).collect();
        let problems = self.holdings.problems(&self.cx);
        Ok(Answer::Holdings(
            HoldingsReport { objects, omitted: all.count(), problems, ..report }.into(),
        ))
    }

    fn poll_lease_to_check(&mut self) -> Option<Name> {
        self.functions
            .poll_lease_to_check()
            .or_else(|| self.holdings.poll_lease_to_check(self.cx.env.now))
    }

    fn check_lease(&mut self, lease: &Name) {
        let Self { cx, functions, holdings, leases: Some(leases), .. } = self else { return };
        holdings.judge(lease, leases.state(lease), leases.is_released(lease));
        let is_held = functions.is_held_by(lease) || holdings.is_held_by(lease);
        if is_held {
            leases.look_up(&mut cx.env, lease);
        }
        leases.note_holdings(lease, is_held || holdings.may_be_held_by(&cx.kube, lease));
        let state = leases.state(lease);
        functions.set_lease_state(cx, lease, state);
        holdings.set_lease_state(cx, lease, state);
        match state {
            // After that once, a request wakes them as usual.
            LeaseState::Kept if self.kept_asleep.insert(lease.clone()) => self.put_to_sleep(lease),
            LeaseState::Kept | LeaseState::Unsure => {}
            _ => _ = self.kept_asleep.remove(lease),
        }
        self.review_lease(lease);
    }

    /// Renews a lease that is nearly over if a request is still open, and otherwise warns of its end.
    fn review_lease(&mut self, lease: &Name) {
        let is_named = self.functions.is_held_by(lease) || self.holdings.is_named(lease);
        let Some(live) =
            self.leases.as_ref().filter(|_| is_named).and_then(|it| it.time_left(lease))
        else {
            return self.warnings.forget(lease);
        };
        let is_in_use = live.renews_on_use
            && Warnings::is_nearly_over(live.term, live.left)
            && self.workloads_of(lease).any(|(_, has_requests)| has_requests);
        let Self { cx, functions, holdings, warnings, leases: Some(leases), .. } = self else {
            return;
        };
        let left = if is_in_use && leases.renew_for_use(&mut cx.env, lease) {
            live.term
        } else {
            live.left
        };
        if warnings.review(cx.env.now, lease, live.term, left) {
            let rounded = humantime::format_duration(Duration::from_secs(left.as_secs()));
            let message = format!(
                "Its lease {lease} ends in {rounded} unless it is renewed. ebb deletes what an ended lease has held"
            );
            let function = ApiResource::of(Kind::Function);
            let of_functions = functions.held_by(lease).map(|(name, uid)| (&function, name, uid));
            for object in of_functions.chain(holdings.held_by(&cx.kube, lease)) {
                warnings.warn(&cx.env, object, &message);
            }
        }
    }

    /// The uses that a leader sees while it cannot serve leases are kept until it can.
    fn renew_used_leases(&mut self) {
        let Self { cx, functions, services, holdings, leases, .. } = self;
        let Some(leases) = leases else { return cx.env.used = None };
        if !leases.is_serving(&cx.env) && !leases.is_dormant() {
            cx.env.used.get_or_insert_default();
            return;
        }
        for workload in cx.env.used.take().unwrap_or_default() {
            let fronts = services.services_in_front_of(&workload);
            let of_objects = holdings.leases_over(&cx.kube, &workload, &fronts).cloned();
            for lease in Vec::from_iter(of_objects.chain(functions.lease_of(&workload))) {
                leases.renew_for_use(&mut cx.env, &lease);
            }
        }
    }

    fn put_to_sleep(&mut self, lease: &Name) {
        for (workload, _) in Vec::from_iter(self.workloads_of(lease)) {
            if self.functions.ask_to_sleep(&mut self.cx, &workload)
                || self.services.ask_to_sleep(&mut self.cx, &workload)
            {
                self.cx.env.report(Notice::KeptAsleep { function: workload, lease: lease.clone() });
            }
        }
    }

    /// The workloads that a lease holds, each with whether it has a request open.
    fn workloads_of<'a>(
        &'a self,
        lease: &'a Name,
    ) -> impl Iterator<Item = (ObjectName, bool)> + 'a {
        let Self { cx, functions, services, holdings, .. } = self;
        let of_objects = holdings
            .held_by(&cx.kube, lease)
            .map(|(kind, name, _)| if kind.namespaced { &name.namespace } else { &name.name });
        let namespaces = BTreeSet::from_iter(
            of_objects.chain(functions.held_by(lease).map(|(name, _)| &name.namespace)),
        );
        let all = namespaces
            .into_iter()
            .flat_map(|it| functions.workloads_in(it).chain(services.workloads_in(it)));
        all.filter(move |(workload, _)| {
            let fronts = services.services_in_front_of(workload);
            functions.lease_of(workload).as_ref() == Some(lease)
                || holdings.leases_over(&cx.kube, workload, &fronts).any(|it| it == lease)
        })
    }
}

pub(super) fn leases_are_off() -> Cause {
    Cause::new(Reason::BadCall, "leases are off; start ebb with --etcd or --lease-store kubernetes")
}
