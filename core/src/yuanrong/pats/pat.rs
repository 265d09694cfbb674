//! The state of one Pat, and the choice of the request to Kubernetes that it needs next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::IDLE_PODS;
use super::observed::Observed;
use super::request::{Network, PODS_WANTED};
use crate::api::{Kind, Name, Object, ObjectName, Outcome, Refusal, Request, Verb};
use crate::base::{Backoff, Env};
use crate::yuanrong::instances::Instances;
use crate::{CallId, Notice, Time};

/// How long an instance has, from being given pods, to appear in etcd as their user.
pub(super) const RESERVED: Duration = Duration::from_secs(300);
/// How long a pod is kept after its last user.
pub(super) const LINGER: Duration = Duration::from_secs(60);
/// How long pods that are not Active hold up the idle update.
const START_PATIENCE: Duration = Duration::from_secs(600);
const EMPTY_FOR: Duration = Duration::from_secs(600);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
const FENCE: &str = "ebb/fence";

pub(super) struct Pat {
    pub(super) name: ObjectName,
    pub(super) observed: Option<Observed>,
    /// It exists and cannot be read, so it is never touched.
    pub(super) undecodable: bool,
    pub(super) callers: BTreeMap<CallId, Caller>,
    pub(super) reserved_until: Time,
    /// Since when it has been empty, or short of pods.
    empty_since: Option<Time>,
    short_since: Option<Time>,
    /// When the last write that is known to have landed was sent. Every write carries the resource
    /// version, so nothing that was sent before it, by any process, can still take pods away.
    fenced: Option<Time>,
    /// The view is known to be behind.
    behind: bool,
    in_flight: Option<(Step, Time)>,
    failures: u32,
    pub(super) not_before: Time,
}

pub(super) struct Caller {
    pub(super) network: Network,
    pub(super) trace: Option<Name>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Step {
    Read,
    Create,
    /// Sets the count and the idle pods, and takes nothing away.
    Keep(u64, BTreeSet<Name>),
    /// Sets them to what is in use.
    Shed(u64, BTreeSet<Name>),
    Delete,
}

impl Step {
    pub(super) fn takes_away(&self) -> bool {
        matches!(self, Self::Shed(..) | Self::Delete)
    }
}

impl Pat {
    pub(super) fn new(name: ObjectName) -> Self {
        Self {
            name,
            observed: None,
            undecodable: false,
            callers: BTreeMap::new(),
            reserved_until: Time::ZERO,
            empty_since: None,
            short_since: None,
            fenced: None,
            behind: false,
            in_flight: None,
            failures: 0,
            not_before: Time::ZERO,
        }
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = ObjectName> {
        let pods =
            self.observed.iter().flat_map(|observed| &observed.pods).filter(|pod| pod.is_named());
        pods.map(|pod| ObjectName::new(self.name.namespace.clone(), pod.name.clone()))
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.observed.is_none()
            && !self.undecodable
            && self.callers.is_empty()
            && self.in_flight.is_none()
    }

    /// Whether no write can still take away what the view shows.
    pub(super) fn is_settled(&self, leading_since: Time) -> bool {
        self.fenced.is_some_and(|sent| sent >= leading_since)
            && self.in_flight.as_ref().is_none_or(|(step, _)| !step.takes_away())
    }

    pub(super) fn on_caller(&mut self, now: Time, call: CallId, caller: Caller) {
        if self.callers.is_empty() {
            self.failures = 0;
            self.not_before = now;
        }
        self.callers.insert(call, caller);
    }

    /// Any use begins each wait anew.
    pub(super) fn reserve(&mut self, now: Time, span: Duration) {
        self.reserved_until = self.reserved_until.max(now + span);
        self.empty_since = self.empty_since.map(|_| now);
    }

    pub(super) fn observe(&mut self, now: Time, object: Option<&Object>) {
        let before = std::mem::replace(&mut self.observed, object.and_then(Observed::read));
        self.undecodable = object.is_some() && self.observed.is_none();
        let before = before.as_ref();
        let after = self.observed.as_ref();
        if before.map(|it| &it.uid) != after.map(|it| &it.uid) {
            self.fenced = None;
            self.empty_since = None;
            self.short_since = None;
        }
        // Whoever creates it or asks for more pods is given time to use them.
        if before
            .zip(after)
            .is_none_or(|(was, is)| was.uid != is.uid || was.require_count < is.require_count)
        {
            self.reserved_until = now + RESERVED;
        }
        // A relist can skip a time in which it was wanted, but not the change of generation.
        if before.map(|it| it.generation) != after.map(|it| it.generation) {
            self.empty_since = None;
        }
        self.behind &= before.map(|it| it.version) == after.map(|it| it.version);
        let since = |earlier: Option<Time>, holds: fn(&Observed) -> bool| {
            after.is_some_and(holds).then(|| earlier.unwrap_or(now))
        };
        self.empty_since = since(self.empty_since, Observed::is_empty);
        self.short_since = since(self.short_since, Observed::is_short);
    }

    /// The next request, and the time from which it is right if nothing changes.
    pub(super) fn plan(&self, instances: &Instances, leading_since: Time) -> Option<(Step, Time)> {
        if self.in_flight.is_some() || self.undecodable {
            return None;
        }
        let (step, from) = match &self.observed {
            None if self.callers.is_empty() => return None,
            None => (Step::Create, Time::ZERO),
            Some(observed) if observed.deleting => return None,
            Some(observed) if self.callers.is_empty() => {
                self.plan_upkeep(observed, instances, leading_since)?
            }
            Some(observed) => (self.plan_for_callers(observed, leading_since)?, Time::ZERO),
        };
        Some((if self.behind { Step::Read } else { step }, from))
    }

    fn plan_for_callers(&self, observed: &Observed, leading_since: Time) -> Option<Step> {
        let shrunk = observed.require_count < PODS_WANTED || !observed.marked.is_empty();
        if shrunk && observed.usable().next().is_none() {
            return Some(Step::Keep(observed.require_count.max(PODS_WANTED), BTreeSet::new()));
        }
        (!self.is_settled(leading_since))
            .then(|| Step::Keep(observed.require_count, observed.marked.clone()))
    }

    fn plan_upkeep(
        &self,
        observed: &Observed,
        instances: &Instances,
        leading_since: Time,
    ) -> Option<(Step, Time)> {
        if let Some(since) = self.empty_since {
            return Some((Step::Delete, since + EMPTY_FOR));
        }
        let (used, idle): (BTreeSet<_>, BTreeSet<_>) =
            self.pods().partition(|pod| instances.is_used(pod));
        let [used, idle] =
            [used, idle].map(|pods| BTreeSet::from_iter(pods.into_iter().map(|pod| pod.name)));
        let needed = used.len() as u64;
        if !used.is_disjoint(&observed.marked) {
            return Some((
                Step::Keep(observed.require_count.max(needed), &observed.marked - &used),
                Time::ZERO,
            ));
        }
        // A predecessor may have handed out pods until the takeover.
        let reserved = self.reserved_until.max(leading_since + RESERVED);
        let from = self.short_since.map_or(reserved, |since| reserved.max(since + START_PATIENCE));
        let has_too_many = idle != observed.marked || observed.require_count > needed;
        if has_too_many { Some((Step::Shed(needed, idle), from)) } else { None }
    }

    /// Carries out a step of [`Self::plan`].
    pub(super) fn request(&mut self, now: Time, step: Step) -> Request {
        let name = self.name.name.clone();
        let verb = match (&step, &self.observed, self.callers.first_key_value()) {
            (Step::Create, _, Some((_, caller))) => {
                Verb::Create { object: caller.network.manifest(&self.name) }
            }
            (Step::Delete, Some(observed), _) => {
                Verb::Delete { name, uid: observed.uid.clone(), version: Some(observed.version) }
            }
            (Step::Keep(count, idle) | Step::Shed(count, idle), Some(observed), _) => {
                // The fence makes it a change, so that it moves the version even if nothing else does.
                let annotations = json!({IDLE_PODS: listed(idle), FENCE: observed.version});
                let metadata =
                    json!({"resourceVersion": observed.version, "annotations": annotations});
                let patch = json!({"metadata": metadata, "spec": {"require_count": count}});
                Verb::Patch { name, subresource: None, patch }
            }
            _ => Verb::Get { name },
        };
        self.in_flight = Some((step, now));
        Request::new(Kind::Pat, Some(self.name.namespace.clone()), verb)
    }

    /// Returns a refusal that waiting is unlikely to mend, in openYuanrong's words and the server's.
    pub(super) fn on_outcome(&mut self, env: &mut Env, outcome: &Outcome) -> Option<String> {
        let (step, sent) = self.in_flight.take()?;
        let rejection = match outcome {
            Outcome::Applied(object) => {
                self.on_applied(env, &step, sent, object.as_ref());
                return None;
            }
            Outcome::Unknown(_) => {
                if step.takes_away() {
                    self.fenced = None;
                }
                None
            }
            Outcome::Rejected(rejection) => Some(rejection),
        };
        self.failures += 1;
        // Callers have half a minute in all, so their pauses stay short.
        let failures = if self.callers.is_empty() { self.failures } else { self.failures.min(5) };
        self.not_before = env.now + RETRY.pause(failures, &mut env.random);
        let rejection = rejection?;
        match rejection.refusal {
            Refusal::Conflict | Refusal::NotFound => self.behind = step != Step::Read,
            Refusal::Throttled(seconds) => {
                self.not_before = self
                    .not_before
                    .max(env.now + Duration::from_secs(seconds.into()).min(RETRY.longest));
            }
            Refusal::Unreachable | Refusal::Expired => {}
            _ if step.takes_away() => {}
            _ if step == Step::Create => {
                return Some(format!("pat cr create failed: {}", rejection.message));
            }
            _ => return Some(format!("query pat pod info failed: {}", rejection.message)),
        }
        None
    }

    fn on_applied(&mut self, env: &mut Env, step: &Step, sent: Time, object: Option<&Object>) {
        self.behind = *step == Step::Delete && self.observed.is_some();
        let what = match step {
            Step::Read => return,
            Step::Create => "is created".to_owned(),
            Step::Delete => "is deleted, after ten empty minutes".to_owned(),
            Step::Keep(count, idle) | Step::Shed(count, idle) => {
                format!("has require_count {count} and idle pods [{}]", listed(idle))
            }
        };
        let same = object
            .zip(self.observed.as_ref())
            .is_some_and(|(object, observed)| object.metadata.uid == observed.uid);
        self.fenced = same.then_some(sent);
        self.failures = 0;
        let trace = self.callers.values().find_map(|caller| caller.trace.clone());
        env.report(Notice::WrotePat { pat: self.name.clone(), what, trace });
    }
}

fn listed(pods: &BTreeSet<Name>) -> String {
    Vec::from_iter(pods.iter().cloned()).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_the_annotation_cannot_name_is_not_marked_over_and_over() {
        let pods = json!([{"status": "Pending"}, {"pat_pod_name": "a,b"}]);
        let object = json!({"spec": {"require_count": 0}, "status": {"pat_pods": pods}});
        let mut pat = Pat::new(ObjectName::default());
        pat.observe(Time::ZERO, Some(&serde_json::from_value(object).unwrap()));
        assert!(!pat.undecodable && pat.plan(&Instances::default(), Time::ZERO).is_none());
    }
}
