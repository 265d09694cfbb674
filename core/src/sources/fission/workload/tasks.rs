//! The tasks into which the upkeep of one function is divided, and the backoff of each.
//!
//! A task is one kind of request about one object. Tasks fail and are retried independently, so that
//! an HPA which the API server refuses, for example, does not stop a wake.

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

/// The tasks are listed in the order in which they are considered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// Reads a Secret or ConfigMap that the watch lacks.
    Reference,
    Service,
    /// Keeps the record of the last revision that served, which is an annotation on the Deployment.
    Revisions,
    Deployment,
    /// Sets the replica count. This is apart from the rest of the Deployment, so that a refused edit stops no wake.
    Scale,
    /// Keeps what `ebb/idle: auto` has learnt, which is another annotation on the Deployment.
    History,
    Autoscaler,
    /// Writes the `Ready` condition, deletes the Function when its lease has ended, or confirms that it is gone.
    Function,
    Event,
}

impl Task {
    pub(super) const ALL: [Self; 9] = [
        Self::Reference,
        Self::Service,
        Self::Revisions,
        Self::Deployment,
        Self::Scale,
        Self::History,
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
pub(super) struct Tasks([TaskState; Task::ALL.len()]);

impl Tasks {
    /// Something that the objects are built from has changed.
    pub(super) fn wanted_changed(&mut self) {
        self.0.iter_mut().for_each(TaskState::wanted_changed);
    }

    pub(super) fn any_busy(&self) -> bool {
        self.0.iter().any(|state| state.busy)
    }

    /// Whether a request for this task's object is in flight.
    pub(super) fn is_taken(&self, task: Task) -> bool {
        const OF_DEPLOYMENT: [Task; 4] =
            [Task::Revisions, Task::Deployment, Task::Scale, Task::History];
        if OF_DEPLOYMENT.contains(&task) {
            OF_DEPLOYMENT.iter().any(|&task| self[task].busy)
        } else {
            self[task].busy
        }
    }
}

impl Index<Task> for Tasks {
    type Output = TaskState;

    fn index(&self, task: Task) -> &TaskState {
        &self.0[task as usize]
    }
}

impl IndexMut<Task> for Tasks {
    fn index_mut(&mut self, task: Task) -> &mut TaskState {
        &mut self.0[task as usize]
    }
}

/// The state of one task.
#[derive(Default)]
pub(super) struct TaskState {
    pub(super) busy: bool,
    /// The view may be wrong about the object, so it is read before it is written again.
    pub(super) stale: bool,
    /// The last failure was for want of a right, so it says nothing against the request's content.
    pub(super) was_forbidden: bool,
    /// Whether the object matches what is wanted, once the two have been compared.
    pub(super) matches: Option<bool>,
    /// The object has matched since the Function last changed, so a difference now is someone else's edit.
    pub(super) has_matched: bool,
    /// This counts the changes to what is wanted, so that an answer to an outdated request can be told apart.
    pub(super) wanted_version: u32,
    failure: Option<Box<Failure>>,
    repairs: Option<Box<Wait>>,
}

struct Failure {
    pause: Wait,
    /// The API server has asked for this pause, so not even a waiting caller cuts it short.
    throttled_until: Time,
    refusal: Option<Cause>,
}

#[derive(Clone, Copy)]
struct Wait {
    count: u32,
    since: Time,
    until: Time,
}

impl Wait {
    fn end(self, urgent: bool) -> Time {
        if urgent { self.until.min(self.since + URGENT_PAUSE_MAX) } else { self.until }
    }
}

impl TaskState {
    /// When the next request may be sent. This is `None` if it would be refused until the Function changes.
    pub(super) fn ready_at(&self, urgent: bool, repair: bool) -> Option<Time> {
        let after_repair = match &self.repairs {
            Some(pause) if repair => pause.end(urgent),
            _ => Time::ZERO,
        };
        match &self.failure {
            _ if self.refusal().is_some_and(|cause| cause.reason == Reason::InvalidSpec) => None,
            Some(failure) => {
                Some(failure.pause.end(urgent).max(failure.throttled_until).max(after_repair))
            }
            None => Some(after_repair),
        }
    }

    pub(super) fn refusal(&self) -> Option<&Cause> {
        self.failure.as_ref()?.refusal.as_ref()
    }

    /// Backs off. A refusal stands until another replaces it or the task succeeds.
    pub(super) fn fail(&mut self, env: &mut Env, refusal: Option<Cause>, throttled: Duration) {
        let before = self.failure.take();
        let count = before.as_ref().map_or(1, |failure| failure.pause.count.saturating_add(1));
        // A first failure is most often a lost race, which is best retried at once.
        let first_race = count == 1 && refusal.is_none();
        let pause = if first_race { Duration::ZERO } else { RETRY.pause(count, &mut env.random) };
        self.failure = Some(Box::new(Failure {
            pause: Wait { count, since: env.now, until: env.now + pause },
            throttled_until: env.now + throttled.min(Refusal::PAUSE_MAX),
            refusal: refusal.or(before.and_then(|failure| failure.refusal)),
        }));
    }

    /// The task is done, or no longer needed.
    pub(super) fn succeed(&mut self) {
        self.failure = None;
        self.stale = false;
    }

    /// The object has changed, so it must be compared again, and a refused write may now pass.
    pub(super) fn object_changed(&mut self) {
        self.matches = None;
        self.failure.take_if(|failure| failure.refusal.is_some());
    }

    pub(super) fn wanted_changed(&mut self) {
        self.object_changed();
        self.has_matched = false;
        self.wanted_version = self.wanted_version.wrapping_add(1);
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
        self.repairs = Some(Box::new(Wait { count, since: env.now, until: env.now + pause }));
        count == REPAIRS_BEFORE_PAUSE
    }
}
