//! The faults that last for a time, each with the moment at which it ends.

use ebb_core::Time;
use ebb_core::api::{Kind, Request, Verb};

use crate::scenario::{ApiFault, ApiTrouble, EtcdFault, EtcdTrouble};

#[derive(Default)]
pub(super) struct Faults {
    pub(super) api: Vec<(Time, ApiTrouble)>,
    /// A stall with no kind holds up every watch.
    pub(super) stalled_watches: Vec<(Time, Option<Kind>)>,
    pub(super) etcd: Vec<(Time, EtcdTrouble)>,
    /// Until when openYuanrong's frontend fails to kill jobs, and whether it fails by hanging.
    pub(super) frontend: Option<(Time, bool)>,
    /// There is one for each replica of ebb.
    pub(super) partitions: Vec<Partitioned>,
    pub(super) outage_until: Time,
    pub(super) quota_until: Time,
    pub(super) controller_stalled_until: Time,
    pub(super) clients_cut_until: Time,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Partitioned {
    pub(super) from_peers_until: Time,
    pub(super) from_api_until: Time,
}

impl Faults {
    pub(super) fn new(replicas: usize) -> Self {
        Self { partitions: vec![Partitioned::default(); replicas], ..Self::default() }
    }

    pub(super) fn forget_ended(&mut self, now: Time) {
        self.api.retain(|&(until, _)| until > now);
        self.stalled_watches.retain(|&(until, _)| until > now);
    }

    /// When a watch of this kind delivers again.
    pub(super) fn stalled_until(&self, kind: Kind) -> Time {
        let stalls =
            self.stalled_watches.iter().filter(|(_, only)| only.is_none_or(|only| only == kind));
        stalls.map(|&(until, _)| until).max().unwrap_or_default()
    }

    pub(super) fn can_speak(&self, now: Time, from: usize, to: usize) -> bool {
        [from, to].iter().all(|&replica| {
            self.partitions.get(replica).is_some_and(|it| it.from_peers_until <= now)
        })
    }

    /// Whether nobody at all can reach etcd.
    pub(super) fn etcd_is_down(&self, now: Time) -> bool {
        self.etcd.iter().any(|(until, trouble)| {
            *until > now && trouble.fault == EtcdFault::Outage && trouble.percent.is_none()
        })
    }

    pub(super) fn draw_for_etcd(
        &mut self,
        now: Time,
        random: &mut fastrand::Rng,
    ) -> Option<EtcdFault> {
        self.etcd.retain(|&(until, _)| until > now);
        let hit = self
            .etcd
            .iter()
            .find(|(_, trouble)| trouble.percent.is_none_or(|percent| random.u8(..100) < percent));
        hit.map(|(_, trouble)| trouble.fault)
    }

    pub(super) fn draw_for_api(
        &self,
        now: Time,
        random: &mut fastrand::Rng,
        request: &Request,
        is_relist: impl Fn() -> bool,
    ) -> Option<ApiFault> {
        let (verb, resource) = request.permission();
        let resource = request.discovered.as_ref().map_or(resource, |kind| &kind.plural);
        let hits = |(until, trouble): &&(Time, ApiTrouble)| {
            let fits = match trouble.fault {
                ApiFault::Conflict | ApiFault::LateWrite => request.is_write(),
                ApiFault::MissingCrd => resource.starts_with("functions") || resource == "pats",
                // A real server never answers a first list from the past, and nothing could tell if it did.
                ApiFault::StaleRelist => {
                    matches!(request.verb, Verb::List { page: None, .. }) && is_relist()
                }
                _ => true,
            };
            fits && *until > now
                && trouble.only.split_whitespace().all(|word| word == verb || word == resource)
                && (trouble.namespace.is_none() || trouble.namespace == request.namespace)
                && trouble.percent.is_none_or(|percent| random.u8(..100) < percent)
        };
        self.api.iter().find(hits).map(|(_, trouble)| trouble.fault)
    }
}
