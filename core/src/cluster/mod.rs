//! The core's connection to Kubernetes: a view that never moves backwards, and the one gate
//! through which requests leave.

mod budget;
mod feed;
mod gate;
mod handshake;
mod mirror;
mod problems;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use budget::Priority;
use feed::Feed;
use gate::{Gate, Sender, Single};
use handshake::Handshake;
use problems::{Problem, Problems};

use crate::api::{
    Kind, Name, Object, ObjectName, Outcome, Refusal, Request, RequestId, Response, Subresource,
    Verb, Version,
};
use crate::base::{Env, Timer};
use crate::{Config, Time};

/// News from the cluster.
pub(crate) enum Event {
    /// An object is new, or newer than it was.
    Changed(Kind, Object),
    Gone(Kind, ObjectName),
    /// A request ended. What it showed of its object has been delivered first.
    Finished(RequestId, Outcome),
    /// Some feed's [`Sight`] or trouble has changed.
    SightChanged,
}

/// How well one kind of object is known in one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sight {
    /// It has never been listed in full.
    Blind,
    /// It has, but changes are not arriving.
    Stale,
    Live,
}

pub(crate) struct Cluster {
    handshake: Handshake,
    feeds: Vec<Feed>,
    /// Finds a feed by its namespace, or under `""` if it covers them all.
    feed_index: BTreeMap<Name, BTreeMap<Kind, usize>>,
    link: Link,
    /// The process has just been frozen, and has yet to read what arrived in that time.
    thawing: bool,
}

/// What the handshake and the feeds share.
struct Link {
    gate: Gate,
    problems: Problems,
    events: VecDeque<Event>,
}

impl Cluster {
    pub(crate) fn new(
        env: &mut Env,
        config: &Config,
        watched: impl IntoIterator<Item = (Kind, Option<Name>)>,
    ) -> Self {
        let mut feeds = Vec::new();
        let mut feed_index = BTreeMap::<Name, BTreeMap<Kind, usize>>::new();
        for (kind, namespace) in watched {
            feed_index
                .entry(namespace.clone().unwrap_or_default())
                .or_default()
                .insert(kind, feeds.len());
            feeds.push(Feed::new(feeds.len(), kind, namespace));
        }
        let mut link = Link {
            gate: Gate::new(config),
            problems: Problems::default(),
            events: VecDeque::new(),
        };
        let handshake = Handshake::default();
        if !feeds.is_empty() {
            handshake.ask(env, &mut link);
        }
        Self { handshake, feeds, feed_index, link, thawing: false }
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.link.events.pop_front()
    }

    pub(crate) fn on_timer(&mut self, env: &mut Env, timer: Timer) {
        match timer {
            Timer::Feed(index) => self.with_feed(index, |feed, link| feed.on_timer(env, link)),
            Timer::Thaw => {
                self.thawing = false;
                self.link.events.push_back(Event::SightChanged);
            }
            Timer::Problems => self.link.problems.on_timer(env),
            _ => self.handshake.ask(env, &mut self.link),
        }
    }

    pub(crate) fn on_freeze(&mut self, env: &mut Env) {
        self.thawing = true;
        env.timers.set(Timer::Thaw, Some(env.now + feed::CATCH_UP));
    }

    pub(crate) fn on_response(&mut self, env: &mut Env, id: RequestId, response: Response) {
        match (self.link.gate.route(id, &response), response) {
            (Some(Sender::Handshake), response) => {
                if self.handshake.on_response(env, &mut self.link, response) {
                    self.feeds.iter_mut().for_each(|feed| feed.advance(env, &mut self.link));
                }
            }
            (Some(Sender::Feed(index)), response) => {
                self.with_feed(index, |feed, link| feed.on_response(env, link, id, response));
            }
            (Some(Sender::Single(single)), Response::Done(outcome)) => {
                self.learn(env, &single, &outcome);
                self.link.events.push_back(Event::Finished(id, outcome));
            }
            (Some(Sender::Single(_)) | None, _) => {}
        }
    }

    /// When a request of this priority may go: now, later, or (`None`) once another has ended.
    pub(crate) fn room_at(&self, now: Time, priority: Priority) -> Option<Time> {
        self.link.gate.budget.room_at(now, priority)
    }

    /// Sends a request about one object. The caller has seen to it that there is room.
    pub(crate) fn send(&mut self, env: &mut Env, request: Request) -> RequestId {
        let namespace = request.namespace.clone().unwrap_or_default();
        let name = ObjectName::new(namespace, request.name().unwrap_or_default());
        let single = Single {
            kind: request.kind,
            held: self.version(request.kind, &name),
            name,
            permission: request.permission(),
            subresource: match request.verb {
                Verb::Patch { subresource, .. } => subresource,
                _ => None,
            },
        };
        self.link.gate.send(env, Sender::Single(single), request)
    }

    pub(crate) fn sight(&self, kind: Kind, namespace: &str) -> Sight {
        let sight =
            self.feed(kind, namespace).map_or(Sight::Blind, |index| self.feeds[index].sight());
        if self.thawing { sight.min(Sight::Stale) } else { sight }
    }

    /// Whether objects of this kind may have changed unseen, in a namespace that ebb expects to see
    /// again without an operator's help.
    pub(crate) fn is_catching_up(&self, kind: Kind) -> bool {
        let indexes = self.feed_index.values().filter_map(|by_kind| by_kind.get(&kind));
        let mut feeds = indexes.map(|&index| &self.feeds[index]);
        feeds.any(|feed| (self.thawing || feed.sight() < Sight::Live) && !feed.is_refused())
    }

    /// Why a feed is not live, if a request of its has failed.
    pub(crate) fn trouble(&self, kind: Kind, namespace: &str) -> Option<&str> {
        self.handshake.trouble().or_else(|| self.feeds[self.feed(kind, namespace)?].trouble())
    }

    /// The version of an object that is known to exist.
    pub(crate) fn version(&self, kind: Kind, name: &ObjectName) -> Option<Version> {
        self.feeds[self.feed(kind, &name.namespace)?].mirror.version(name)
    }

    fn with_feed(&mut self, index: usize, act: impl FnOnce(&mut Feed, &mut Link)) {
        let feed = &mut self.feeds[index];
        let before = (feed.sight(), feed.trouble().is_some());
        act(feed, &mut self.link);
        if before != (feed.sight(), feed.trouble().is_some()) {
            self.link.events.push_back(Event::SightChanged);
        }
    }

    fn feed(&self, kind: Kind, namespace: &str) -> Option<usize> {
        [namespace, ""]
            .into_iter()
            .find_map(|scope| self.feed_index.get(scope)?.get(&kind).copied())
    }

    /// Folds what a request showed into the view, which may then be ahead of the watch.
    fn learn(&mut self, env: &mut Env, single: &Single, outcome: &Outcome) {
        let feed = self.feed(single.kind, &single.name.namespace);
        let Link { problems, events, .. } = &mut self.link;
        // Status, Events and the deletion of pods are extras, which ebb does without. While the kind's own feed
        // is down, its trouble is the one to report.
        let live = feed.is_some_and(|index| self.feeds[index].sight() == Sight::Live);
        if single.subresource != Some(Subresource::Status)
            && single.kind != Kind::Pod
            && (live || matches!(outcome, Outcome::Applied(_)))
        {
            let problem =
                Problem::Forbidden(single.permission, Some(single.name.namespace.clone()));
            problems.follow(env, problem, outcome);
        }
        let Some(index) = feed else { return };
        let mirror = &mut self.feeds[index].mirror;
        match outcome {
            Outcome::Applied(Some(scale)) if single.subresource == Some(Subresource::Scale) => {
                mirror.skip_to(&single.name, scale.metadata.resource_version);
            }
            Outcome::Applied(Some(object)) => events.extend(mirror.returned(object.clone())),
            // A missing subresource is reported like a missing object.
            Outcome::Rejected(rejection)
                if rejection.refusal == Refusal::NotFound && single.subresource.is_none() =>
            {
                events.extend(mirror.found_absent(&single.name, single.held));
            }
            _ => {}
        }
    }
}
