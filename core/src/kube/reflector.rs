//! Lists and then watches one kind of object in one namespace, as client-go's reflector does.

use std::time::Duration;

use super::problems::{Failing, Problem};
use super::requests::Sender;
use super::store::Store;
use super::{Freshness, Resource, Shared};
use crate::Time;
use crate::api::{Name, Outcome, Refusal, Request, RequestId, Response, Verb, Version};
use crate::base::{Backoff, Env, Key, Timer};

pub(super) const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
const PAGE_SIZE: u32 = 250;
/// A watch ends after a random time in this range, so that one which has silently died is soon replaced.
const WATCH_SECONDS: std::ops::Range<u32> = 240..300;
/// A watch that ends sooner than this counts as a failure, so that it cannot spin.
const WATCH_SHORTEST: Duration = Duration::from_secs(5);
/// A resumed watch does not say when it has delivered what was missed, so it is given this long.
pub(super) const CATCH_UP: Duration = Duration::from_secs(1);
/// After so many failed watches in a row, the version that they start from may be the cause.
const FAILURES_BEFORE_RELIST: u32 = 4;

pub(super) struct Reflector {
    key: Key,
    resource: Resource,
    pub(super) namespace: Option<Name>,
    pub(super) store: Store,
    stage: Stage,
    /// The list or the watch in flight. Responses to any other request are ignored.
    open: Option<(RequestId, Request)>,
    listed: bool,
    /// Changes may have piled up while no watch was open.
    behind: bool,
    failures: u32,
    failing: Failing,
}

enum Stage {
    FirstPage,
    LaterPages { version: Version, next: Option<String> },
    Connecting,
    Watching { since: Time },
}

impl Reflector {
    pub(super) fn new(key: Key, resource: Resource, namespace: Option<Name>) -> Self {
        Self {
            key,
            resource,
            namespace,
            store: Store::new(resource),
            stage: Stage::FirstPage,
            open: None,
            listed: false,
            behind: false,
            failures: 0,
            failing: Failing::default(),
        }
    }

    pub(super) fn freshness(&self) -> Freshness {
        match self.stage {
            Stage::Watching { .. } if !self.behind => Freshness::Current,
            _ if self.listed => Freshness::Stale,
            _ => Freshness::Unlisted,
        }
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.failing.message()
    }

    pub(super) fn is_refused(&self) -> bool {
        self.failing.is_refusal()
    }

    pub(super) fn on_timer(&mut self, env: &mut Env, shared: &mut Shared) {
        match self.stage {
            Stage::Watching { .. } => self.behind = false,
            _ => self.advance(env, shared),
        }
    }

    pub(super) fn stop(mut self, env: &mut Env, shared: &mut Shared) {
        self.abandon_request(env, shared);
        self.failing.clear(env, &mut shared.problems);
        env.timers.set(Timer::Reflector(self.key), None);
        shared.events.extend(self.store.into_deletions());
    }

    /// Lists afresh, since even an open watch may have fallen silent.
    pub(super) fn relist(&mut self, env: &mut Env, shared: &mut Shared) {
        self.abandon_request(env, shared);
        env.timers.set(Timer::Reflector(self.key), None);
        self.stage = Stage::FirstPage;
        self.advance(env, shared);
    }

    /// Sends the request that the present stage calls for.
    pub(super) fn advance(&mut self, env: &mut Env, shared: &mut Shared) {
        let verb = match &self.stage {
            Stage::FirstPage => Verb::List { limit: PAGE_SIZE, page: None },
            Stage::LaterPages { next, .. } => Verb::List { limit: PAGE_SIZE, page: next.clone() },
            Stage::Connecting | Stage::Watching { .. } => {
                Verb::Watch { after: self.store.position, seconds: env.random.u32(WATCH_SECONDS) }
            }
        };
        let request =
            self.resource.described_request(&shared.discovery, self.namespace.clone(), verb);
        let id = shared.requests.send(env, Sender::Reflector(self.key), request.clone());
        self.open = Some((id, request));
    }

    pub(super) fn on_response(
        &mut self,
        env: &mut Env,
        shared: &mut Shared,
        id: RequestId,
        response: Response,
    ) {
        if self.open.as_ref().is_none_or(|(open, _)| *open != id) {
            return;
        }
        match (&mut self.stage, response) {
            (_, Response::Done(outcome)) => self.on_done(env, shared, &outcome),
            (Stage::FirstPage, Response::Page { version, .. }) if version < self.store.position => {
                self.give_up(env, shared, Problem::StaleList, "");
            }
            (Stage::FirstPage, Response::Page { version, next }) => {
                self.store.begin_list();
                self.stage = Stage::LaterPages { version, next };
            }
            (Stage::LaterPages { next: following, .. }, Response::Page { next, .. }) => {
                *following = next
            }
            (_, Response::Present(object)) if !self.store.has_room_for(&object) => {
                self.give_up(
                    env,
                    shared,
                    Problem::TooMany(self.resource.kind),
                    &Store::OBJECTS_MAX.to_string(),
                );
            }
            (Stage::LaterPages { .. }, Response::Present(object)) => {
                shared.events.extend(self.store.listed(object))
            }
            (Stage::Connecting, Response::Watching) => {
                self.stage = Stage::Watching { since: env.now };
                env.timers.set(Timer::Reflector(self.key), self.behind.then(|| env.now + CATCH_UP));
                self.failing.clear(env, &mut shared.problems);
            }
            (Stage::Watching { .. }, Response::Present(object)) => {
                shared.events.extend(self.store.watched(object))
            }
            (Stage::Watching { .. }, Response::Deleted(object)) => {
                shared.events.extend(self.store.deleted(&object))
            }
            (Stage::Watching { .. }, Response::Bookmark(version)) => {
                self.store.position = self.store.position.max(version);
            }
            _ => {}
        }
    }

    fn on_done(&mut self, env: &mut Env, shared: &mut Shared, outcome: &Outcome) {
        let Some((_, request)) = self.open.take() else { return };
        let refusal = match outcome {
            Outcome::Rejected(rejection) => Some(rejection.refusal),
            _ => None,
        };
        self.behind |= !matches!(outcome, Outcome::Applied(_));
        env.timers.set(Timer::Reflector(self.key), None);
        let lost_place = matches!(refusal, Some(Refusal::Expired | Refusal::NoSuchResource));
        match (&self.stage, outcome) {
            (Stage::LaterPages { next: Some(_), .. }, Outcome::Applied(_)) => {
                return self.advance(env, shared);
            }
            (&Stage::LaterPages { version, next: None }, Outcome::Applied(_)) => {
                self.store.end_list(version, &mut shared.events);
                self.listed = true;
                self.behind = false;
                self.stage = Stage::Connecting;
                return self.advance(env, shared);
            }
            (&Stage::Watching { since }, _) => {
                let lasted = env.now - since >= WATCH_SHORTEST;
                let relist = lost_place || (!lasted && self.failures >= FAILURES_BEFORE_RELIST);
                self.stage = if relist { Stage::FirstPage } else { Stage::Connecting };
                if lasted {
                    self.failures = 0;
                    return self.advance(env, shared);
                }
            }
            (stage, _) => {
                self.failing.set_from(env, &mut shared.problems, &request, outcome);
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

    fn give_up(&mut self, env: &mut Env, shared: &mut Shared, problem: Problem, detail: &str) {
        self.failing.set(env, &mut shared.problems, problem, detail);
        self.abandon_request(env, shared);
        self.stage = Stage::FirstPage;
        self.retry(env, Duration::ZERO);
    }

    /// A list ends by itself, but a watch would stay open for minutes.
    fn abandon_request(&mut self, env: &mut Env, shared: &mut Shared) {
        if let Some((id, Request { verb: Verb::Watch { .. }, .. })) = self.open.take() {
            shared.requests.cancel(env, id);
        }
    }

    fn retry(&mut self, env: &mut Env, asked: Duration) {
        self.failures += 1;
        let pause = RETRY.pause(self.failures, &mut env.random).max(asked.min(Refusal::PAUSE_MAX));
        env.timers.set(Timer::Reflector(self.key), Some(env.now + pause));
    }
}
