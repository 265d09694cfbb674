//! What ebb's leader and its followers tell each other about the workloads that are scaled on their requests.
//!
//! A follower reports its load, and the drains that it has completed. The leader replies with the load
//! elsewhere, with slots, and with the pods to drain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::drain::Stage;
use super::workload::Workload;
use super::{Concurrency, Position};
use crate::api::ObjectName;
use crate::routing::Load;
use crate::{DrainRequest, FollowerReport, LoadReply, LoadReport, Time};

impl Concurrency {
    pub(crate) fn is_report_urgent(&self) -> bool {
        self.is_report_urgent
    }

    pub(crate) fn take_report(&mut self, now: Time) -> Vec<LoadReport> {
        let busy = std::mem::take(&mut self.busy);
        let reports =
            busy.iter().filter_map(|name| self.workloads.get_mut(name)?.take_report(now, name));
        let reports = Vec::from_iter(reports);
        self.busy = reports.iter().map(|report| report.workload.clone()).collect();
        // A request that waits for a slot needs the next reply too.
        self.is_report_urgent = self.busy.iter().any(|name| self.workloads[name].awaits_slots());
        reports
    }

    /// The leader handles a follower's report.
    pub(crate) fn on_report(&mut self, now: Time, report: &FollowerReport) -> Vec<LoadReply> {
        let Position::Leading(leads_since) = self.position else { return Vec::new() };
        let follower = &report.replica;
        let reported = BTreeMap::from_iter(report.loads.iter().map(|load| (&load.workload, load)));
        let mut replies = Vec::new();
        for name in BTreeSet::from_iter(self.busy.iter().chain(reported.keys().copied()).cloned()) {
            let Some(workload) = self.workloads.get_mut(&name) else { continue };
            let had_load = workload.leader.loads.remove(follower).is_some();
            let load_elsewhere = workload.total_load();
            let load = reported.get(&name).filter(|_| !report.leaving);
            workload
                .leader
                .loads
                .extend(load.map(|load| (follower.clone(), (now, read(now, load)))));
            if load.is_some() || workload.leader.drain.is_some() {
                let grants = workload.grant(now, follower, leads_since);
                replies.push(LoadReply {
                    workload: name.clone(),
                    load_elsewhere,
                    grants,
                    ..workload.drain_reply()
                });
            }
            if had_load || load.is_some() || workload.leader.drain.is_some() {
                self.busy.insert(name.clone());
                self.changed.insert(name);
            }
        }
        replies
    }

    /// A follower handles the leader's reply.
    pub(crate) fn on_reply(&mut self, now: Time, replies: &[LoadReply]) {
        let replies = BTreeMap::from_iter(replies.iter().map(|reply| (&reply.workload, reply)));
        self.busy.extend(replies.keys().copied().cloned());
        for name in &self.busy {
            // A drain must hold even for a workload that this replica has yet to see.
            let workload = self.workloads.entry(name.clone()).or_default();
            workload.on_reply(now, replies.get(name).copied().unwrap_or(&LoadReply::default()));
            self.is_report_urgent |= workload.has_news();
            self.changed.insert(name.clone());
        }
        self.workloads.retain(|_, it| it.policy.is_some() || !it.exclusions.is_empty());
    }
}

impl Workload {
    /// Whether the leader should hear from this follower at once.
    pub(super) fn has_news(&self) -> bool {
        let (load, reported) = (self.load.total(), self.follower.reported_load);
        (load > reported && self.pods_needed() > self.snapshot.replicas)
            || (self.has_limit() && load != reported)
            || self.awaits_slots()
    }

    fn awaits_slots(&self) -> bool {
        self.has_limit() && self.load.waiting > 0 && self.snapshot.serving().next().is_some()
    }

    fn has_limit(&self) -> bool {
        self.policy.is_some_and(|it| it.limit.is_some())
    }

    fn take_report(&mut self, now: Time, name: &ObjectName) -> Option<LoadReport> {
        self.exclusions.expire(now);
        self.follower.reported_load = self.load.total();
        if self.load.total() == 0 && self.exclusions.is_empty() {
            self.follower.load_elsewhere = 0;
            return None;
        }
        // Without a policy this replica does not count the workload's requests.
        let mut drained = self.exclusions.tickets();
        drained.retain(|&ticket| {
            self.policy.is_some() && self.exclusions.is_drained(ticket, &self.load)
        });
        drained.iter().for_each(|&ticket| self.exclusions.bind_once(now, ticket));
        let Load { waiting, arrivals, in_flight, unplaced } = self.load.clone();
        let waited = |arrived: &Time| (now - *arrived).as_millis().try_into().unwrap_or(u32::MAX);
        // The leader may be the first to see a pod serve, and must know the order by then.
        let waited_millis = arrivals.iter().filter(|_| self.has_limit()).map(waited).collect();
        Some(LoadReport {
            workload: name.clone(),
            waiting,
            waited_millis,
            in_flight,
            unplaced,
            drained,
        })
    }

    fn drain_reply(&self) -> LoadReply {
        let drain = self.leader.drain.as_ref().map(|drain| DrainRequest {
            ticket: drain.ticket,
            pods: drain.pods.clone(),
            is_binding: drain.stage != Stage::Emptying,
        });
        LoadReply { drain, resume: self.leader.resumed.clone(), ..LoadReply::default() }
    }

    fn on_reply(&mut self, now: Time, reply: &LoadReply) {
        self.follower.load_elsewhere = reply.load_elsewhere;
        self.follower.grants.clone_from(&reply.grants);
        if let Some((ticket, pods)) = &reply.resume {
            self.exclusions.resume(*ticket, pods);
        }
        self.exclusions.keep_bound(reply.drain.as_ref().map(|drain| drain.ticket));
        if let Some(DrainRequest { ticket, pods, is_binding }) = &reply.drain {
            self.exclusions.add(*ticket, pods);
            if *is_binding || self.exclusions.is_drained(*ticket, &self.load) {
                self.exclusions.bind(now, *ticket);
            }
        }
    }
}

fn read(now: Time, report: &LoadReport) -> Load {
    let arrived = |&millis: &u32| {
        Time::ZERO + (now - Time::ZERO).saturating_sub(Duration::from_millis(millis.into()))
    };
    Load {
        waiting: report.waiting,
        arrivals: report
            .waited_millis
            .iter()
            .take(report.waiting.min(Load::ARRIVALS_MAX))
            .map(arrived)
            .collect(),
        in_flight: report.in_flight.clone(),
        unplaced: report.unplaced,
    }
}
