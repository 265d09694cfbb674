//! Decides, for any source, whether a request or a connection is use, how long it may wait for a pod, and
//! what it is told if it gets none.

use std::net::IpAddr;
use std::time::Duration;

use super::pods::START_PATIENCE;
use crate::api::{Name, ObjectName};
use crate::context::Context;
use crate::groups::{Groups, Origin};
use crate::{Answer, Cause, Client, Reason, Screening, StartProgress, StartStage};

/// How long a browser is held before it gets the waiting page. A quick start then shows no page at all.
const PAGE_HOLD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub(super) struct Arrival {
    address: Option<IpAddr>,
    class: Class,
    waits_on_page: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Class {
    #[default]
    Use,
    /// A rule of `ebb/ignore` matches, with this status.
    Ignored(u16),
    /// It comes from the workload's own group. It waits for a pod as a use does, but wakes nothing.
    Internal,
    /// It is taken for internal until the address of a new pod is known.
    Undecided,
}

/// How a workload stands at the moment at which a request gives up on it.
pub(super) struct Start<'a> {
    /// The function or the Service that was asked for.
    pub(super) name: &'a Name,
    pub(super) workload: &'a ObjectName,
    pub(super) stage: StartStage,
    /// For how long all of its pods have been ready. This is `None` while requests may not go to them.
    pub(super) ready_for: Option<Duration>,
    pub(super) timeout: Duration,
}

impl Arrival {
    pub(super) fn new(
        Context { groups, env, .. }: &mut Context,
        client: &Client,
        workload: &ObjectName,
        has_pods: bool,
    ) -> Self {
        let address = client.address;
        let class = match (client.screening, groups.origin(address, workload)) {
            // A member's request needs the pod's own answer, even if it matches a rule.
            (_, Origin::OwnGroup) => Class::Internal,
            (Some(Screening::Ignored(status)), _) => Class::Ignored(status),
            (_, Origin::PerhapsOwnJob)
                if has_pods
                    && address.is_some_and(|it| groups.defer_use(env.now, it, workload)) =>
            {
                Class::Undecided
            }
            _ => Class::Use,
        };
        let waits_on_page = client.screening == Some(Screening::WaitsOnPage);
        Self { address, class, waits_on_page }
    }

    pub(super) fn is_use(self) -> bool {
        self.class == Class::Use
    }

    pub(super) fn is_ignored(self) -> bool {
        matches!(self.class, Class::Ignored(_))
    }

    pub(super) fn is_internal(self) -> bool {
        matches!(self.class, Class::Internal | Class::Undecided)
    }

    /// Whether it differs in any way from a plain use.
    pub(super) fn is_special(self) -> bool {
        !self.is_use() || self.waits_on_page
    }

    /// Follows a change to the groups or to their pods. This returns true if [`Self::is_use`] has changed.
    pub(super) fn reconsider(&mut self, groups: &Groups, workload: &ObjectName) -> bool {
        let was_use = self.is_use();
        self.class = match (self.class, groups.origin(self.address, workload)) {
            (Class::Ignored(_), _) => self.class,
            (_, Origin::OwnGroup) => Class::Internal,
            // The pod has gone, and its connection is about to be found closed.
            (Class::Internal, Origin::Unknown | Origin::PerhapsOwnJob) => Class::Internal,
            (Class::Undecided, Origin::PerhapsOwnJob) => Class::Undecided,
            _ => Class::Use,
        };
        self.is_use() != was_use
    }

    /// How long it may wait for a pod.
    pub(super) fn patience(self, start_timeout: Duration) -> Duration {
        match self.class {
            Class::Ignored(_) => Duration::ZERO,
            _ if self.waits_on_page => PAGE_HOLD.min(start_timeout),
            _ => start_timeout,
        }
    }

    /// The answer once its patience is over, unless that is a failure.
    pub(super) fn answer_in_place_of_pod(
        self,
        groups: &Groups,
        start: &Start<'_>,
    ) -> Option<Answer> {
        let refuses_for = |span| start.ready_for.is_some_and(|ready_for| ready_for >= span);
        match self.class {
            // A monitor must learn of a workload that is awake and broken.
            Class::Ignored(_)
                if start.stage == StartStage::Failed || refuses_for(START_PATIENCE) =>
            {
                None
            }
            Class::Ignored(status) => Some(Answer::Ignored { status }),
            _ if self.waits_on_page && !refuses_for(start.timeout) => Some(start.page(groups)),
            _ => None,
        }
    }

    /// The waiting page says that a start has failed, and keeps the cause to itself.
    pub(super) fn failure(self, groups: &Groups, start: Option<Start<'_>>, cause: Cause) -> Answer {
        let is_of_start = !matches!(
            cause.reason,
            Reason::NotFound | Reason::Overloaded | Reason::Unavailable | Reason::SwitchedOff
        );
        match start {
            Some(start) if self.waits_on_page && is_of_start => {
                Start { stage: StartStage::Failed, ..start }.page(groups)
            }
            _ => Answer::Failed(cause),
        }
    }
}

impl Start<'_> {
    fn page(&self, groups: &Groups) -> Answer {
        // A pod with no readiness probe is ready before it listens.
        let is_not_listening = self.stage == StartStage::Ready && self.ready_for.is_some();
        let stage = if is_not_listening { StartStage::Starting } else { self.stage };
        let others = groups.stages_beside(self.workload);
        // Another member's failure is this one's too, if this one has nothing else to wait for.
        let is_blocked = matches!(stage, StartStage::Waiting | StartStage::Ready)
            && !groups.unready_needs_of(self.workload).is_empty()
            && others.iter().any(|(_, it)| *it == StartStage::Failed);
        let own = (self.name.clone(), if is_blocked { StartStage::Failed } else { stage });
        let workloads = [own].into_iter().chain(others).collect();
        Answer::Starting(StartProgress { name: self.name.clone(), workloads })
    }
}
