//! Elects a leader on a Kubernetes `Lease`. No replica reads another's clock: each times the object
//! from when it saw it change.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{
    Kind, Name, Object, ObjectName, Outcome, Refusal, Request, RequestId, Verb, Version,
};
use crate::base::{Backoff, Env, Timer};
use crate::cluster::{Cluster, Sight};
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
    /// Its address, and a number that tells it from an earlier process at that address.
    pub(super) identity: Name,
    seen: Option<(Version, Option<Name>)>,
    pub(super) etcd_revision: i64,
    /// When the lease may be taken from whoever has it, or had it before it was deleted.
    free_at: Time,
    leads_until: Time,
    /// The view is known to be behind.
    behind: bool,
    /// With when it was sent, if it claims the lease.
    in_flight: Option<(RequestId, Option<Time>)>,
    not_before: Time,
    failures: u32,
}

/// What a replica wants of the lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    Win,
    /// To renew it if it has it.
    Keep,
    Release,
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

    /// Whether there is nothing to release, or no way to.
    pub(super) fn has_released(&self) -> bool {
        self.failures > 1 || (self.in_flight.is_none() && !self.holds())
    }

    /// Returns whether this is news of the election's lease.
    pub(super) fn observe(
        &mut self,
        now: Time,
        name: &ObjectName,
        object: Option<&Object>,
    ) -> bool {
        let seen = object.map(|lease| {
            let holder = lease.spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty());
            (lease.metadata.resource_version, holder.map(Name::from))
        });
        if *name != self.lease || seen == self.seen {
            return false;
        }
        let released = matches!(seen, Some((_, None)));
        let deleted_own = seen.is_none() && now < self.leads_until;
        self.free_at = if released || deleted_own { now } else { now + TAKEOVER };
        (self.seen, self.behind) = (seen, false);
        if released || self.other().is_some() {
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
                (self.failures, self.not_before) = (0, sent + RENEWAL);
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

    pub(super) fn work(&mut self, env: &mut Env, cluster: &mut Cluster, aim: Aim) {
        let listed = cluster.sight(Kind::Lease, &self.lease.namespace) > Sight::Blind;
        let due = match aim {
            _ if self.in_flight.is_some() || !listed => None,
            Aim::Release if self.failures == 0 => self.holds().then_some(env.now),
            _ if self.holds() => Some(self.not_before),
            Aim::Win => Some(self.not_before.max(self.free_at)),
            Aim::Keep | Aim::Release => None,
        };
        if due.is_some_and(|due| due <= env.now) {
            self.send(env, cluster, aim != Aim::Release);
        }
        let next = due.into_iter().chain([self.leads_until]).filter(|&at| at > env.now).min();
        env.timers.set(Timer::Election, next);
    }

    fn holds(&self) -> bool {
        self.seen.as_ref().is_some_and(|(_, holder)| holder.as_ref() == Some(&self.identity))
    }

    fn send(&mut self, env: &mut Env, cluster: &mut Cluster, claims: bool) {
        if !claims {
            self.leads_until = Time::ZERO;
        }
        let name = self.lease.name.clone();
        let mut body = self.body(env, claims);
        let verb = match &self.seen {
            _ if self.behind => Verb::Get { name },
            Some((version, _)) => {
                // The annotation makes each renewal a change, whatever the wall clock does.
                body["metadata"]["annotations"] = json!({"ebb/fence": version});
                if self.etcd_revision > 0 {
                    body["metadata"]["annotations"][ETCD_REVISION] =
                        self.etcd_revision.to_string().into();
                }
                body["metadata"]["resourceVersion"] = json!(version);
                Verb::Patch { name, subresource: None, patch: body }
            }
            None => Verb::Create { object: body },
        };
        let id =
            cluster.send(env, Request::new(Kind::Lease, Some(self.lease.namespace.clone()), verb));
        self.in_flight = Some((id, (claims && !self.behind).then_some(env.now)));
    }

    fn body(&self, env: &Env, claims: bool) -> Value {
        let labels: Value = Kind::Lease.selector().into_iter().collect();
        json!({
            "apiVersion": Kind::Lease.api_version(),
            "kind": Kind::Lease,
            "metadata": {"name": self.lease.name, "labels": labels},
            "spec": {
                "holderIdentity": if claims { &*self.identity } else { "" },
                "leaseDurationSeconds": TAKEOVER.as_secs(),
                "renewTime": env.stamp().replace('Z', ".000000Z"),
            },
        })
    }
}
