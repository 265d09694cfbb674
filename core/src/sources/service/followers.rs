//! What ebb's leader and its followers tell each other about Services. Beside the exchange of [`Pauses`],
//! a follower confirms that it listens on a Service's ports before the leader lists it in that Service's slices.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::ports::Ports;
use super::relays::Relays;
use super::table::Table;
use crate::api::ObjectName;
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::election::Role;
use crate::sources::pauses::{Pauses, open_requests};
use crate::{FollowerReport, ServicePorts, ServicesConfig, ServicesReply, ServicesReport, Time};

/// This keeps a reply, and the report that follows, well within the limit on their size.
const CONFIRMATIONS_PER_REPLY_MAX: usize = 2_000;

pub(super) struct Coordination {
    pub(super) pauses: Pauses,
    pub(super) relays: Relays,
    addresses: Vec<IpAddr>,
    proxy_lag: Duration,
    /// On the leader, these are the Services whose slices lack a follower that has yet to confirm.
    unconfirmed: BTreeSet<Key>,
    /// On a follower, this is what the leader last asked it to confirm.
    to_confirm: Vec<(ObjectName, ServicePorts)>,
    /// The Services whose slices list this replica, and when kube-proxy will have seen the last one drop it.
    listed_by: BTreeSet<Key>,
    last_unlisted_at: Time,
}

impl Coordination {
    pub(super) fn new(config: &ServicesConfig) -> Self {
        Self {
            pauses: Pauses::new(Timer::ServicePauses),
            relays: Relays::default(),
            addresses: config.addresses.clone(),
            proxy_lag: config.proxy_lag,
            unconfirmed: BTreeSet::new(),
            to_confirm: Vec::new(),
            listed_by: BTreeSet::new(),
            last_unlisted_at: Time::ZERO,
        }
    }

    pub(super) fn set_unconfirmed(&mut self, service: Key, is_unconfirmed: bool) {
        if is_unconfirmed {
            self.unconfirmed.insert(service);
        } else {
            self.unconfirmed.remove(&service);
        }
    }

    pub(super) fn set_listed(&mut self, now: Time, service: Key, is_listed: bool) {
        if is_listed {
            self.listed_by.insert(service);
        } else if self.listed_by.remove(&service) {
            self.last_unlisted_at = now + self.proxy_lag;
        }
    }

    /// From when no client is sent to this replica. This is [`Time::NEVER`] while a slice lists it.
    pub(super) fn unlisted_at(&self) -> Time {
        if self.listed_by.is_empty() { self.last_unlisted_at } else { Time::NEVER }
    }

    pub(super) fn on_role_change(&mut self, cx: &mut Context, table: &mut Table, before: Role) {
        let keys = table.workload_keys();
        if cx.role.writes() {
            let used = self.pauses.take_over();
            for &key in &keys {
                let workload = &mut table.workloads[key];
                workload.take_over(cx.env.now, used.contains(&workload.name));
            }
            self.relays = Relays::default();
            self.relays.doubt(&mut cx.env);
            table.on_take_over();
        } else if before.writes() {
            self.pauses
                .step_down(keys.iter().copied().filter(|&key| table.workloads[key].step_down()));
        }
        keys.into_iter().for_each(|key| table.mark_workload(key));
        table.mark_services_with_slices();
    }

    pub(super) fn drop_silent_relays(&mut self, env: &mut Env, table: &mut Table) {
        if self.relays.drop_silent(env) {
            table.mark_services_with_slices();
        }
    }

    /// The leader handles a follower's report.
    pub(super) fn on_report(
        &mut self,
        env: &mut Env,
        table: &mut Table,
        report: &FollowerReport,
    ) -> Option<ServicesReply> {
        let (whole, report) = (report, report.services.as_deref()?);
        self.pauses.on_uses(env, table, &report.used, whole);
        let (pause, resume) = self.pauses.on_pauses(table, &report.paused);
        let (relay, is_news) = self.relays.hear(env, report)?;
        if is_news {
            table.mark_services_with_slices();
        }
        for (name, ports) in &report.listening {
            if let Some(key) = table.service_key(name) {
                table.change_service(key).on_confirmed(relay.id, ports);
            }
        }
        let unconfirmed = self.unconfirmed.iter().filter_map(|&key| table.services.get(key));
        let to_confirm =
            unconfirmed.filter(|service| relay.is_serving && !service.is_confirmed_by(relay.id));
        let to_confirm = to_confirm
            .take(CONFIRMATIONS_PER_REPLY_MAX)
            .map(|it| (it.name.clone(), it.ports.clone()));
        Some(ServicesReply { pause, resume, ports_to_confirm: to_confirm.collect() })
    }

    /// `busy` are the workloads that have an open connection or request.
    pub(super) fn add_to_report(
        &mut self,
        report: &mut FollowerReport,
        (table, ports): (&Table, &Ports),
        busy: &BTreeSet<Key>,
        is_serving: bool,
    ) {
        let (used, paused) = self.pauses.take_report(table, busy);
        let mut listening = std::mem::take(&mut self.to_confirm);
        listening.retain(|(name, asked)| {
            let service = table.service_key(name).map(|key| &table.services[key]);
            service.is_some_and(|it| it.ports == *asked && it.listens(ports))
        });
        report.open.extend(open_requests(table, busy));
        self.pauses.add_clients_to(report);
        let addresses = self.addresses.clone();
        report.services =
            Some(Box::new(ServicesReport { addresses, is_serving, used, paused, listening }));
    }

    /// A leader that does not manage Services sends no reply about them.
    pub(super) fn on_reply(&mut self, table: &mut Table, reply: Option<ServicesReply>) {
        let Some(reply) = reply else { return self.pauses.resume_all(table) };
        self.pauses.on_reply(table, &reply.pause, &reply.resume);
        self.to_confirm = reply.ports_to_confirm;
    }
}
