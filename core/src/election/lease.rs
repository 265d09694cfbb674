//! Elects a leader on a Kubernetes `Lease` object. No replica reads another's clock. Each counts the
//! time from when it saw the object change.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{
    Kind, Labels, Name, Object, ObjectName, Outcome, Refusal, Request, RequestId, Verb, Version,
};
use crate::base::{Backoff, Env, Timer};
use crate::kube::{Freshness, Kube};
use crate::{ReplicaConfig, Time};

/// A leader acts for this long from sending a renewal that succeeds.
pub(super) const LEADS_FOR: Duration = Duration::from_secs(10);
/// A follower waits this long on a lease that does not change.
const TAKEOVER: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(2);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };

/// The annotation in which the leader notes how far etcd has come. A restore of etcd leaves it as
/// it is, and so a successor can tell that there has been one.
pub(crate) const ETCD_REVISION: &str = "ebb/etcd-revision";

pub(super) struct Election {
    lease: ObjectName,
    /// This replica's address, and a random number that tells it from an earlier process at that address.
    pub(super) identity: Name,
    /// The version of the `Lease` and its holder, if it exists.
    seen: Option<(Version, Option<Name>)>,
    pub(super) etcd_revision: i64,
    /// When the lease may be taken from whoever has it, or had it before it was deleted.
    free_at: Time,
    leads_until: Time,
    /// The store is known to be behind, so the `Lease` must be read before it is written.
    behind: bool,
    /// The request in flight. If it claims the lease, it comes with the time at which it was sent.
    in_flight: Option<(RequestId, Option<Time>)>,
    not_before: Time,
    failures: u32,
}

/// What a replica wants to do with the `Lease`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    Win,
    /// It renews the lease if it holds it, but does not take it from another.
    Keep,
    Resign,
}

impl Election {
    pub(super) fn new(env: &mut Env, config: &ReplicaConfig) -> Self {
        Self {
            lease: config.lease.clone(),
            identity: format!("{} {:016x}", config.address, env.random.u64(..)).into(),
            seen: None,
            etcd_revision: 0,
            free_at: Time::ZERO,
            leads_until: Time::ZERO,
            behind: false,
            in_flight: None,
            not_before: Time::ZERO,
            failures: 0,
        }
    }

    pub(super) fn leads_until(&self) -> Time {
        self.leads_until
    }

    /// The identity of the holder, if that is another process.
    pub(super) fn other(&self) -> Option<&Name> {
        self.seen.as_ref()?.1.as_ref().filter(|holder| **holder != self.identity)
    }

    /// Whether this replica has given the lease up, or has no way to.
    pub(super) fn has_resigned(&self) -> bool {
        self.failures > 1 || (self.in_flight.is_none() && !self.holds())
    }

    /// Handles the state of a `Lease`. This returns true if it is the election's own, and has changed.
    pub(super) fn observe(
        &mut self,
        now: Time,
        name: &ObjectName,
        object: Option<&Object>,
    ) -> bool {
        let seen = object.map(|lease| {
            #[derive(Deserialize)]
            #[serde(rename_all = "camelCase")]
            struct Spec<'a> {
                holder_identity: &'a str,
            }
            let holder = Spec::deserialize(&*lease.spec)
                .ok()
                .map(|spec| spec.holder_identity)
                .filter(|holder| !holder.is_empty());
            (lease.metadata.resource_version, holder.map(Name::from))
        });
        if *name != self.lease || seen == self.seen {
            return false;
        }
        let is_vacant = matches!(seen, Some((_, None)));
        let deleted_own = seen.is_none() && now < self.leads_until;
        self.free_at = if is_vacant || deleted_own { now } else { now + TAKEOVER };
        self.seen = seen;
        self.behind = false;
        if is_vacant || self.other().is_some() {
            self.leads_until = Time::ZERO;
            let noted =
                object.and_then(|it| it.metadata.annotations.get(ETCD_REVISION)?.parse().ok());
            self.etcd_revision = noted.unwrap_or(self.etcd_revision);
        }
        true
    }

    pub(super) fn on_outcome(&mut self, env: &mut Env, id: RequestId, outcome: &Outcome) {
        let Some((_, claimed)) = self.in_flight.take_if(|(open, _)| *open == id) else { return };
        match (outcome, claimed) {
            (Outcome::Applied(_), Some(sent)) => {
                self.failures = 0;
                self.not_before = sent + RENEWAL;
                if self.holds() {
                    self.leads_until = sent + LEADS_FOR;
                }
            }
            (Outcome::Applied(_), None) => self.behind = false,
            (failure, _) => {
                let absent =
                    matches!(failure, Outcome::Rejected(it) if it.refusal == Refusal::NotFound);
                self.behind = claimed.is_some() || !absent;
                self.failures += 1;
                self.not_before = env.now + RETRY.pause(self.failures, &mut env.random);
            }
        }
    }

    pub(super) fn work(&mut self, env: &mut Env, kube: &mut Kube, aim: Aim) {
        let listed = kube.freshness(Kind::Lease, &self.lease.namespace) > Freshness::Unlisted;
        let due = match aim {
            _ if self.in_flight.is_some() || !listed => None,
            Aim::Resign if self.failures == 0 && self.holds() => Some(env.now),
            _ if self.holds() => Some(self.not_before),
            Aim::Win => Some(self.not_before.max(self.free_at)),
            Aim::Keep | Aim::Resign => None,
        };
        if due.is_some_and(|due| due <= env.now) {
            self.send(env, kube, aim != Aim::Resign);
        }
        let next = due.into_iter().chain([self.leads_until]).filter(|&at| at > env.now).min();
        env.timers.set(Timer::Election, next);
    }

    fn holds(&self) -> bool {
        self.seen.as_ref().is_some_and(|(_, holder)| holder.as_ref() == Some(&self.identity))
    }

    fn send(&mut self, env: &mut Env, kube: &mut Kube, claims: bool) {
        if !claims {
            self.leads_until = Time::ZERO;
        }
        let name = self.lease.name.clone();
        let verb = match &self.seen {
            _ if self.behind => Verb::Get { name },
            Some(_) => Verb::Patch { name, subresource: None, patch: self.body(env, claims) },
            None => Verb::Create { object: self.body(env, claims) },
        };
        let id =
            kube.send(env, Request::new(Kind::Lease, Some(self.lease.namespace.clone()), verb));
        let claimed_at = if claims && !self.behind { Some(env.now) } else { None };
        self.in_flight = Some((id, claimed_at));
    }

    fn body(&self, env: &Env, claims: bool) -> Value {
        let labels = Kind::Lease.selector().map(|(key, value)| [(key.into(), value.into())].into());
        let mut metadata =
            ObjectMeta { name: Some(self.lease.name.to_string()), labels, ..ObjectMeta::default() };
        if let Some((Version(version), _)) = self.seen {
            // This annotation makes each renewal a change, whatever the wall clock does.
            let mut annotations = Labels::from([("ebb/fence".into(), version.to_string())]);
            if self.etcd_revision > 0 {
                annotations.insert(ETCD_REVISION.into(), self.etcd_revision.to_string());
            }
            metadata.annotations = Some(annotations);
            metadata.resource_version = Some(version.to_string());
        }
        let spec = LeaseSpec {
            holder_identity: Some(if claims { self.identity.to_string() } else { String::new() }),
            lease_duration_seconds: TAKEOVER.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(env.wall_time())),
            ..LeaseSpec::default()
        };
        json!(Lease { metadata, spec: Some(spec) })
    }
}
