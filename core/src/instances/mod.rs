//! openYuanrong's instances, as etcd lists them: whether its own manager runs, and which Pat pods
//! are in use.

mod record;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use record::narrow;
use record::{FOLDER, Role};

use crate::api::{ObjectName, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Bytes, Change, Feed, News, Reply};
use crate::{Notice, Time};

const INSTANCES_MAX: usize = 1_000_000;
const PROBE_GAP: Duration = Duration::from_secs(2);
/// Nothing is taken away from anyone on a view that was last confirmed longer ago.
const FRESH: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Instances {
    az_prefix: String,
    feed: Option<Feed>,
    /// Those that have a role, each with the last list that had it.
    known: BTreeMap<Bytes, (Role, u32)>,
    list: u32,
    era: u64,
    overflowed: bool,
    managers: usize,
    users: BTreeMap<ObjectName, usize>,
    changed_pods: Vec<ObjectName>,
}

impl Instances {
    pub(crate) fn new(az_prefix: String) -> Self {
        Self { az_prefix, ..Self::default() }
    }

    /// Comes with each turn.
    pub(crate) fn follow(&mut self, env: &mut Env, wanted: bool, etcd_works: bool) {
        if wanted && etcd_works {
            let folder = || format!("{}{FOLDER}", self.az_prefix);
            self.feed
                .get_or_insert_with(|| Feed::new(folder(), Timer::Instances, PROBE_GAP))
                .work(env);
        } else if let Some(feed) = self.feed.take_if(|_| !wanted) {
            feed.close(env);
        }
    }

    /// Gives back a reply that is not its own.
    pub(crate) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        let Some(feed) = &mut self.feed else { return Some(reply) };
        let unclaimed = feed.on_reply(env, id, reply);
        while let Some(news) = self.feed.as_mut().and_then(Feed::poll) {
            self.on_news(env, news);
        }
        unclaimed
    }

    /// `None` until the instances have been listed.
    pub(crate) fn has_manager(&self) -> Option<bool> {
        self.confirmed().map(|_| self.managers > 0)
    }

    /// Changes whenever a manager has run, or may have done so out of sight.
    pub(crate) fn era(&self) -> u64 {
        self.era
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.feed.as_ref().is_some_and(Feed::is_watching)
    }

    pub(crate) fn is_used(&self, pod: &ObjectName) -> bool {
        self.users.contains_key(pod)
    }

    /// A pod that has gained its first user or lost its last.
    pub(crate) fn poll_changed_pod(&mut self) -> Option<ObjectName> {
        self.changed_pods.pop()
    }

    /// Every instance that was stored before then is known.
    pub(crate) fn confirmed(&self) -> Option<Time> {
        self.feed.as_ref()?.confirmed().filter(|_| !self.overflowed)
    }

    /// Whether the view was confirmed lately, and not before `since`. If not, it soon will be.
    pub(crate) fn ensure_fresh(&mut self, env: &mut Env, since: Time) -> bool {
        let fresh = self.confirmed().is_some_and(|at| at >= since && env.now - at <= FRESH);
        if let Some(feed) = self.feed.as_mut().filter(|_| !fresh) {
            feed.confirm(env);
        }
        fresh
    }

    fn on_news(&mut self, env: &mut Env, news: News) {
        match news {
            News::Listing => (self.list, self.era) = (self.list + 1, self.era + 1),
            News::Listed => {
                let list = self.list;
                let gone: Vec<_> =
                    self.known.extract_if(.., |_, (_, seen)| *seen != list).collect();
                gone.iter().for_each(|(_, (role, _))| self.count(role, false));
            }
            News::Changed(Change::Deleted(key, _)) => self.set(env, key, Role::Nothing),
            News::Changed(Change::Put(entry)) => {
                let key = entry.key.0.get(self.az_prefix.len()..).unwrap_or_default();
                match (Role::of(key, &entry.value.0), self.known.get_mut(&entry.key)) {
                    (Some(role), _) => self.set(env, entry.key, role),
                    (None, Some((_, seen))) => *seen = self.list,
                    (None, None) => {}
                }
            }
        }
    }

    fn set(&mut self, env: &mut Env, key: Bytes, role: Role) {
        let before = self.known.remove(&key);
        if role != Role::Nothing && self.known.len() < INSTANCES_MAX {
            self.count(&role, true);
            self.known.insert(key, (role, self.list));
        } else if role != Role::Nothing && !std::mem::replace(&mut self.overflowed, true) {
            env.report(Notice::Problem(format!(
                "there are over {INSTANCES_MAX} instances, so nothing of openYuanrong's is released until ebb restarts"
            )));
        }
        if let Some((before, _)) = before {
            self.count(&before, false);
        }
    }

    fn count(&mut self, role: &Role, present: bool) {
        let step = |count: usize| if present { count + 1 } else { count - 1 };
        match role {
            Role::Manager => (self.managers, self.era) = (step(self.managers), self.era + 1),
            Role::User(pods) => {
                for pod in pods {
                    let before = self.users.remove(pod).unwrap_or(0);
                    if step(before) > 0 {
                        self.users.insert(pod.clone(), step(before));
                    }
                    if before.min(step(before)) == 0 {
                        self.changed_pods.push(pod.clone());
                    }
                }
            }
            Role::Nothing => {}
        }
    }
}
