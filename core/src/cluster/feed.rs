use std::time::Duration;

use super::gate::Sender;
use super::mirror::Mirror;
use super::problems::{Problem, Trouble};
use super::{Link, Sight};
use crate::Time;
use crate::api::{Kind, Name, Outcome, Refusal, Request, RequestId, Response, Verb, Version};
use crate::base::{Backoff, Env, Timer};

pub(super) const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
const PAGE_SIZE: u32 = 250;
/// Watches end at different times, and soon enough that a silent one is not believed for long.
const WATCH_SECONDS: std::ops::Range<u32> = 240..300;
/// A watch that ends sooner than this counts as a failure, so that it cannot spin.
const WATCH_SHORTEST: Duration = Duration::from_secs(5);
/// A resumed watch does not say when it has delivered what was missed, so it is given this long.
pub(super) const CATCH_UP: Duration = Duration::from_secs(1);
/// After so many failed watches in a row, the position itself is suspect.
const FAILURES_BEFORE_RELIST: u32 = 4;

/// Lists and then watches one kind of object, for ever.
pub(super) struct Feed {
    index: usize,
    kind: Kind,
    namespace: Option<Name>,
    pub(super) mirror: Mirror,
    stage: Stage,
    /// Responses to any other request are from one that was given up.
    open: Option<(RequestId, Request)>,
    listed: bool,
    /// Changes may have piled up while no watch was open.
    behind: bool,
    failures: u32,
    trouble: Trouble,
}

enum Stage {
    FirstPage,
    LaterPages { version: Version, next: Option<String> },
    Connecting,
    Watching { since: Time },
}

impl Feed {
    pub(super) fn new(index: usize, kind: Kind, namespace: Option<Name>) -> Self {
        Self {
            index,
            kind,
            namespace,
            mirror: Mirror::new(kind),
            stage: Stage::FirstPage,
            open: None,
            listed: false,
            behind: false,
            failures: 0,
            trouble: Trouble::default(),
        }
    }

    pub(super) fn sight(&self) -> Sight {
        match self.stage {
            Stage::Watching { .. } if !self.behind => Sight::Live,
            _ if self.listed => Sight::Stale,
            _ => Sight::Blind,
        }
    }

    pub(super) fn trouble(&self) -> Option<&str> {
        self.trouble.message()
    }

    pub(super) fn is_refused(&self) -> bool {
        self.trouble.is_refusal()
    }

    pub(super) fn on_timer(&mut self, env: &mut Env, link: &mut Link) {
        match self.stage {
            Stage::Watching { .. } => self.behind = false,
            _ => self.advance(env, link),
        }
    }

    /// Sends the request that the present stage calls for.
    pub(super) fn advance(&mut self, env: &mut Env, link: &mut Link) {
        let verb = match &self.stage {
            Stage::FirstPage => Verb::List { limit: PAGE_SIZE, page: None },
            Stage::LaterPages { next, .. } => Verb::List { limit: PAGE_SIZE, page: next.clone() },
            Stage::Connecting | Stage::Watching { .. } => {
                Verb::Watch { after: self.mirror.position, seconds: env.random.u32(WATCH_SECONDS) }
            }
        };
        let request = Request::new(self.kind, self.namespace.clone(), verb);
        let id = link.gate.send(env, Sender::Feed(self.index), request.clone());
        self.open = Some((id, request));
    }

    pub(super) fn on_response(
        &mut self,
        env: &mut Env,
        link: &mut Link,
        id: RequestId,
        response: Response,
    ) {
        if self.open.as_ref().is_none_or(|(open, _)| *open != id) {
            return;
        }
        match (&mut self.stage, response) {
            (_, Response::Done(outcome)) => self.on_done(env, link, &outcome),
            (Stage::FirstPage, Response::Page { version, .. })
                if version < self.mirror.position =>
            {
                self.give_up(env, link, Problem::StaleList, "");
            }
            (Stage::FirstPage, Response::Page { version, next }) => {
                self.mirror.begin_list();
                self.stage = Stage::LaterPages { version, next };
            }
            (Stage::LaterPages { next: following, .. }, Response::Page { next, .. }) => {
                *following = next
            }
            (_, Response::Present(object)) if !self.mirror.has_room_for(&object) => {
                self.give_up(
                    env,
                    link,
                    Problem::TooMany(self.kind),
                    &Mirror::OBJECTS_MAX.to_string(),
                );
            }
            (Stage::LaterPages { .. }, Response::Present(object)) => {
                link.events.extend(self.mirror.listed(object))
            }
            (Stage::Connecting, Response::Watching) => {
                self.stage = Stage::Watching { since: env.now };
                env.timers.set(Timer::Feed(self.index), self.behind.then_some(env.now + CATCH_UP));
                self.trouble.clear(env, &mut link.problems);
            }
            (Stage::Watching { .. }, Response::Present(object)) => {
                link.events.extend(self.mirror.watched(object))
            }
            (Stage::Watching { .. }, Response::Deleted(object)) => {
                link.events.extend(self.mirror.deleted(&object))
            }
            (Stage::Watching { .. }, Response::Bookmark(version)) => {
                self.mirror.position = self.mirror.position.max(version);
            }
            _ => {}
        }
    }

    fn on_done(&mut self, env: &mut Env, link: &mut Link, outcome: &Outcome) {
        let Some((_, request)) = self.open.take() else { return };
        let refusal = match outcome {
            Outcome::Rejected(rejection) => Some(rejection.refusal),
            _ => None,
        };
        self.behind |= !matches!(outcome, Outcome::Applied(_));
        env.timers.set(Timer::Feed(self.index), None);
        let lost_place = matches!(refusal, Some(Refusal::Expired | Refusal::NoSuchResource));
        match (&self.stage, outcome) {
            (Stage::LaterPages { next: Some(_), .. }, Outcome::Applied(_)) => {
                return self.advance(env, link);
            }
            (&Stage::LaterPages { version, next: None }, Outcome::Applied(_)) => {
                self.mirror.end_list(version, &mut link.events);
                (self.listed, self.behind, self.stage) = (true, false, Stage::Connecting);
                return self.advance(env, link);
            }
            (&Stage::Watching { since }, _) => {
                let lasted = env.now - since >= WATCH_SHORTEST;
                let relist = lost_place || (!lasted && self.failures >= FAILURES_BEFORE_RELIST);
                self.stage = if relist { Stage::FirstPage } else { Stage::Connecting };
                if lasted {
                    self.failures = 0;
                    return self.advance(env, link);
                }
            }
            (stage, _) => {
                self.trouble.set_from(env, &mut link.problems, &request, outcome);
                if lost_place || !matches!(stage, Stage::Connecting) {
                    self.stage = Stage::FirstPage;
                }
            }
        }
        let asked = match refusal {
            Some(Refusal::Throttled(seconds)) => Duration::from_secs(seconds.into()),
            _ => Duration::ZERO,
        };
        self.retry(env, asked);
    }

    fn give_up(&mut self, env: &mut Env, link: &mut Link, problem: Problem, detail: &str) {
        self.trouble.set(env, &mut link.problems, problem, detail);
        (self.open, self.stage) = (None, Stage::FirstPage);
        self.retry(env, Duration::ZERO);
    }

    fn retry(&mut self, env: &mut Env, asked: Duration) {
        self.failures += 1;
        let pause = RETRY.pause(self.failures, &mut env.random).max(asked.min(Refusal::PAUSE_MAX));
        env.timers.set(Timer::Feed(self.index), Some(env.now + pause));
    }
}
