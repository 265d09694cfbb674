//! Watches the function instances that openYuanrong records in etcd. They show whether its own
//! manager is running, and which Pat pods are in use.

mod record;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use record::strip_secrets;
use record::{FOLDER, Role};

use super::etcd_watch::{EtcdWatch, WatchEvent};
use crate::api::{ObjectName, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Bytes, Change, Reply};
use crate::{Notice, Time};

const INSTANCES_MAX: usize = 1_000_000;
const PROBE_GAP: Duration = Duration::from_secs(2);
/// No lease expires and no pod is given up if the watch was last confirmed longer ago than this.
const FRESH: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Instances {
    az_prefix: String,
    watch: Option<EtcdWatch>,
    /// The instances that matter to ebb, each with the number of the last list that had it.
    known: BTreeMap<Bytes, (Role, u32)>,
    list: u32,
    manager_changes: u64,
    overflowed: bool,
    managers: usize,
    users: BTreeMap<ObjectName, usize>,
    changed_pods: Vec<ObjectName>,
}

impl Instances {
    pub(crate) fn new(az_prefix: String) -> Self {
        Self { az_prefix, ..Self::default() }
    }

    /// Starts, runs or stops the watch. Call this in each turn.
    pub(crate) fn work(&mut self, env: &mut Env, wanted: bool, etcd_works: bool) {
        if wanted && etcd_works {
            let folder = || format!("{}{FOLDER}", self.az_prefix);
            self.watch
                .get_or_insert_with(|| EtcdWatch::new(folder(), Timer::Instances, PROBE_GAP))
                .work(env);
        } else if !wanted && let Some(watch) = self.watch.take() {
            watch.close(env);
        }
    }

    /// This gives back a reply that is not its own.
    pub(crate) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        let Some(watch) = &mut self.watch else { return Some(reply) };
        let unclaimed = watch.on_reply(env, id, reply);
        while let Some(event) = self.watch.as_mut().and_then(EtcdWatch::poll) {
            self.on_event(env, event);
        }
        unclaimed
    }

    /// `None` until the instances have been listed.
    pub(crate) fn has_manager(&self) -> Option<bool> {
        self.confirmed().map(|_| self.managers > 0)
    }

    /// This number changes whenever a manager has started or stopped, or may have done so unseen.
    pub(crate) fn manager_changes(&self) -> u64 {
        self.manager_changes
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.watch.as_ref().is_some_and(EtcdWatch::is_watching)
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
        if self.overflowed { None } else { self.watch.as_ref()?.confirmed() }
    }

    /// Whether the view was confirmed lately, and not before `since`. If not, it soon will be.
    pub(crate) fn ensure_fresh(&mut self, env: &mut Env, since: Time) -> bool {
        let fresh = self.confirmed().is_some_and(|at| at >= since && env.now - at <= FRESH);
        if !fresh && let Some(watch) = &mut self.watch {
            watch.confirm(env);
        }
        fresh
    }

    fn on_event(&mut self, env: &mut Env, event: WatchEvent) {
        match event {
            WatchEvent::Listing => {
                self.list += 1;
                self.manager_changes += 1;
            }
            WatchEvent::Listed => {
                let list = self.list;
                let gone: Vec<_> =
                    self.known.extract_if(.., |_, (_, seen)| *seen != list).collect();
                gone.iter().for_each(|(_, (role, _))| self.count(role, false));
            }
            WatchEvent::Changed(Change::Deleted(key, _)) => self.set(env, key, Role::Nothing),
            WatchEvent::Changed(Change::Put(entry)) => {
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
            Role::Manager => {
                self.managers = step(self.managers);
                self.manager_changes += 1;
            }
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
