use std::ops::{Index, IndexMut};
use std::time::Duration;

use crate::api::{Kind, Refusal};
use crate::base::{Backoff, Env};
use crate::{Cause, Reason, Time};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
const REPAIR: Backoff =
    Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(300) };
/// No pause of ebb's own lasts longer than this while a caller waits.
const URGENT_PAUSE_MAX: Duration = Duration::from_secs(1);
/// From this many repairs on, each soon after the last, an object counts as contested.
const REPAIRS_BEFORE_PAUSE: u32 = 3;
const REPAIRS_FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// The jobs that fail and are retried independently, in the order in which they are considered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    /// Reads a Secret or ConfigMap that the watch lacks.
    Reference,
    Service,
    /// Keeps the record of the last revision that served, which is an annotation on the Deployment.
    Revisions,
    Deployment,
    /// Apart from the rest of the Deployment, so that a refused edit stops no wake.
    Scale,
    Autoscaler,
    /// Writes the `Ready` condition, or confirms that the Function is gone.
    Function,
    Event,
}

impl Job {
    pub(super) const ALL: [Self; 8] = [
        Self::Reference,
        Self::Service,
        Self::Revisions,
        Self::Deployment,
        Self::Scale,
        Self::Autoscaler,
        Self::Function,
        Self::Event,
    ];

    pub(super) fn managing(kind: Kind) -> Self {
        match kind {
            Kind::Service => Self::Service,
            Kind::Deployment => Self::Deployment,
            _ => Self::Autoscaler,
        }
    }
}

#[derive(Default)]
pub(super) struct Lanes([Lane; Job::ALL.len()]);

impl Lanes {
    pub(super) fn any_busy(&self) -> bool {
        self.0.iter().any(|lane| lane.busy)
    }

    /// Whether a request for this job's object is in flight.
    pub(super) fn is_taken(&self, job: Job) -> bool {
        const OF_DEPLOYMENT: [Job; 3] = [Job::Revisions, Job::Deployment, Job::Scale];
        if OF_DEPLOYMENT.contains(&job) {
            OF_DEPLOYMENT.iter().any(|&job| self[job].busy)
        } else {
            self[job].busy
        }
    }
}

impl Index<Job> for Lanes {
    type Output = Lane;

    fn index(&self, job: Job) -> &Lane {
        &self.0[job as usize]
    }
}

impl IndexMut<Job> for Lanes {
    fn index_mut(&mut self, job: Job) -> &mut Lane {
        &mut self.0[job as usize]
    }
}

/// The state of one job.
#[derive(Default)]
pub(super) struct Lane {
    pub(super) busy: bool,
    /// The view may be wrong about the object, so it is read before it is written again.
    pub(super) stale: bool,
    /// Whether the object matches what is wanted, once the two have been compared.
    pub(super) matches: Option<bool>,
    /// It has matched since the Function last changed, so a difference now is someone's edit.
    pub(super) has_matched: bool,
    /// Counts the changes to what is wanted.
    pub(super) revision: u32,
    setback: Option<Box<Setback>>,
    repairs: Option<Box<Pause>>,
}

struct Setback {
    pause: Pause,
    /// The server's own pause, which not even a waiting caller cuts short.
    throttled_until: Time,
    refusal: Option<Cause>,
}

#[derive(Clone, Copy)]
struct Pause {
    count: u32,
    since: Time,
    until: Time,
}

impl Pause {
    fn end(self, urgent: bool) -> Time {
        if urgent { self.until.min(self.since + URGENT_PAUSE_MAX) } else { self.until }
    }
}

impl Lane {
    /// When the next request may go, if ever.
    pub(super) fn ready_at(&self, urgent: bool, repair: bool) -> Option<Time> {
        let repairs = self.repairs.as_ref().filter(|_| repair);
        let after_repair = repairs.map_or(Time::ZERO, |pause| pause.end(urgent));
        match &self.setback {
            _ if self.refusal().is_some_and(|cause| cause.reason == Reason::InvalidSpec) => None,
            Some(setback) => {
                Some(setback.pause.end(urgent).max(setback.throttled_until).max(after_repair))
            }
            None => Some(after_repair),
        }
    }

    pub(super) fn refusal(&self) -> Option<&Cause> {
        self.setback.as_ref()?.refusal.as_ref()
    }

    /// Backs off. A refusal stands until another replaces it or the job succeeds.
    pub(super) fn fail(&mut self, env: &mut Env, refusal: Option<Cause>, throttled: Duration) {
        let before = self.setback.take();
        let count = before.as_ref().map_or(1, |setback| setback.pause.count.saturating_add(1));
        // A first failure is most often a lost race, which is best retried at once.
        let first_race = count == 1 && refusal.is_none();
        let pause = if first_race { Duration::ZERO } else { RETRY.pause(count, &mut env.random) };
        self.setback = Some(Box::new(Setback {
            pause: Pause { count, since: env.now, until: env.now + pause },
            throttled_until: env.now + throttled.min(Refusal::PAUSE_MAX),
            refusal: refusal.or(before.and_then(|setback| setback.refusal)),
        }));
    }

    /// The job is done, or no longer needed.
    pub(super) fn succeed(&mut self) {
        (self.setback, self.stale) = (None, false);
    }

    /// The object has changed, so it must be compared again, and a refused write may now pass.
    pub(super) fn object_changed(&mut self) {
        self.matches = None;
        self.setback.take_if(|setback| setback.refusal.is_some());
    }

    pub(super) fn wanted_changed(&mut self) {
        self.object_changed();
        self.has_matched = false;
        self.revision = self.revision.wrapping_add(1);
    }

    /// Counts a repair, and returns whether the object has just become contested.
    pub(super) fn repaired(&mut self, env: &mut Env) -> bool {
        let recent =
            self.repairs.take().filter(|last| env.now - last.since < REPAIRS_FORGOTTEN_AFTER);
        let count = recent.map_or(1, |last| last.count.saturating_add(1));
        let pause = match count.checked_sub(REPAIRS_BEFORE_PAUSE) {
            None => Duration::ZERO,
            Some(beyond) => REPAIR.pause(beyond + 1, &mut env.random),
        };
        self.repairs = Some(Box::new(Pause { count, since: env.now, until: env.now + pause }));
        count == REPAIRS_BEFORE_PAUSE
    }
}
