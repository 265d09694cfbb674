//! What ebb's leader and its followers tell each other before a scale-down, for all workloads of one source.
//!
//! A follower reports which workloads have been used, and which it has paused. The leader replies
//! with the workloads to pause and to resume. [`Pause`] explains why.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::api::{ObjectName, Version};
use crate::base::{Env, Key, Timer};
use crate::context::Context;
use crate::election::{Pause, Role};
use crate::{Client, FollowerReport};

/// How often the leader checks whether the followers that have not confirmed a pause are dead.
const RECHECK: Duration = Duration::from_secs(1);
/// No ticket has this value. A former leader reports it for a scale-down of its own that is in doubt.
const NO_TICKET: u64 = 0;

/// This keeps a report small. Past it, a use is still reported, but not who has made it.
const CLIENTS_PER_REPORT_MAX: usize = 500;

/// Workloads by name, each with its ticket.
type Tickets = Vec<(ObjectName, u64)>;

/// A source's table of workloads.
pub(super) trait Pausable {
    fn key_of(&self, name: &ObjectName) -> Option<Key>;

    /// This is `None` for a key that has outlived its workload.
    fn summary(&self, key: Key) -> Option<Summary<'_>>;

    fn pause_of(&mut self, key: Key) -> &mut Pause;

    /// A follower has had a request for the workload.
    fn on_reported_use(&mut self, env: &mut Env, key: Key);

    /// A new request, from this client, has come to a follower.
    fn on_reported_client(&mut self, env: &Env, key: Key, client: Client);

    /// So many clients have found no ready pod.
    fn on_waits(&mut self, key: Key, count: u32);

    /// Has the workload reconciled at the end of this turn.
    fn reconsider(&mut self, key: Key);
}

pub(super) struct Summary<'a> {
    pub(super) name: &'a ObjectName,
    /// The version of the object that has the replica count.
    pub(super) version: Version,
    pub(super) in_flight: usize,
    pub(super) is_going_to_sleep: bool,
}

/// What a reconcile has found out about one workload.
pub(super) struct Needs {
    /// The workload is due to sleep, or a scale-down has been sent.
    pub(super) is_sleepy: bool,
    pub(super) has_waiting_requests: bool,
    pub(super) replicas: u32,
}

pub(super) struct Pauses {
    /// The timer on which the source calls [`Self::recheck`].
    timer: Timer,
    /// On the leader, these are the workloads that it wants paused, each with its ticket.
    tickets: BTreeMap<Key, u64>,
    /// On a follower, these are the workloads that it has paused.
    paused: BTreeMap<Key, u64>,
    /// The workloads that have been used on this follower since its last report.
    used: BTreeSet<ObjectName>,
    /// Who has first used each of them in that time.
    clients: BTreeMap<ObjectName, Client>,
    /// How many clients of each have found no ready pod in that time.
    waits: BTreeMap<ObjectName, u32>,
    /// A request, or the leader, is waiting for the next report.
    is_urgent: bool,
}

impl Pauses {
    pub(super) fn new(timer: Timer) -> Self {
        Self {
            timer,
            tickets: BTreeMap::new(),
            paused: BTreeMap::new(),
            used: BTreeSet::new(),
            clients: BTreeMap::new(),
            waits: BTreeMap::new(),
            is_urgent: false,
        }
    }

    /// Issues or withdraws the workload's ticket.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        key: Key,
        pause: &mut Pause,
        needs: &Needs,
    ) {
        if cx.role != Role::Leader {
            let needs_the_leader = pause.awaits_the_leader() || needs.replicas == 0;
            self.is_urgent |= needs_the_leader && needs.has_waiting_requests;
        } else if !needs.is_sleepy {
            pause.ticket = None;
            self.tickets.remove(&key);
        } else if pause.ticket.is_none() {
            // Every JSON reader keeps a number of 53 bits whole.
            let ticket = cx.env.random.u64(1..1 << 53);
            pause.ticket = Some(ticket);
            if self.tickets.is_empty() {
                cx.env.timers.set(self.timer, Some(cx.env.now + RECHECK));
            }
            self.tickets.insert(key, ticket);
        }
    }

    pub(super) fn recheck(&self, env: &mut Env, workloads: &mut impl Pausable) {
        self.tickets.keys().for_each(|&key| workloads.reconsider(key));
        if !self.tickets.is_empty() {
            env.timers.set(self.timer, Some(env.now + RECHECK));
        }
    }

    /// This replica has become the leader. This returns the uses that no leader has heard of.
    pub(super) fn take_over(&mut self) -> BTreeSet<ObjectName> {
        self.tickets.clear();
        self.paused.clear();
        self.clients.clear();
        self.waits.clear();
        std::mem::take(&mut self.used)
    }

    /// This replica no longer leads. The workloads `in_doubt` have a scale-down that may still take effect.
    pub(super) fn step_down(&mut self, in_doubt: impl IntoIterator<Item = Key>) {
        self.tickets.clear();
        self.paused.extend(in_doubt.into_iter().map(|key| (key, NO_TICKET)));
    }

    /// The leader handles the uses in a follower's report.
    pub(super) fn on_uses(
        &mut self,
        env: &mut Env,
        workloads: &mut impl Pausable,
        used: &[ObjectName],
        report: &FollowerReport,
    ) {
        for (name, count) in &report.waits {
            if let Some(key) = workloads.key_of(name) {
                workloads.on_waits(key, *count);
            }
        }
        for (name, client) in &report.clients {
            if let Some(key) = workloads.key_of(name) {
                workloads.on_reported_client(env, key, client.clone());
            }
        }
        for name in used {
            let Some(key) = workloads.key_of(name) else { continue };
            workloads.on_reported_use(env, key);
            let is_going_to_sleep = workloads.summary(key).is_some_and(|it| it.is_going_to_sleep);
            if !is_going_to_sleep && workloads.pause_of(key).ticket.take().is_some() {
                self.tickets.remove(&key);
                workloads.reconsider(key);
            }
        }
    }

    /// The leader handles the pauses in that report. This returns the workloads to pause, and those to resume.
    pub(super) fn on_pauses(
        &self,
        workloads: &mut impl Pausable,
        paused: &[(ObjectName, u64)],
    ) -> (Tickets, Vec<(ObjectName, Version)>) {
        let mut resume = Vec::new();
        for (name, reported) in paused {
            let key = workloads.key_of(name);
            match key.and_then(|key| self.tickets.get_key_value(&key)) {
                Some((&key, ticket)) if ticket == reported => workloads.reconsider(key),
                Some(_) => {}
                None => {
                    let version = key.and_then(|key| workloads.summary(key)).map(|it| it.version);
                    resume.push((name.clone(), version.unwrap_or_default()));
                }
            }
        }
        (with_names(&self.tickets, workloads), resume)
    }

    /// A follower keeps the use for its next report. The leader has counted it already.
    pub(super) fn note_use(&mut self, cx: &Context, workload: &ObjectName) {
        if !cx.role.writes() {
            self.used.insert(workload.clone());
        }
    }

    /// A follower keeps a new use for its next report.
    pub(super) fn note_client(&mut self, cx: &Context, workload: &ObjectName, client: &Client) {
        self.note_use(cx, workload);
        if !cx.role.writes() && self.clients.len() < CLIENTS_PER_REPORT_MAX {
            self.clients.entry(workload.clone()).or_insert_with(|| client.clone());
        }
    }

    /// A client has found no ready pod. The leader counts that, and a follower keeps it for its next report.
    pub(super) fn note_wait(&mut self, cx: &Context, workloads: &mut impl Pausable, key: Key) {
        if cx.role.writes() {
            workloads.on_waits(key, 1);
        } else if let Some(Summary { name, .. }) = workloads.summary(key)
            && (self.waits.len() < CLIENTS_PER_REPORT_MAX || self.waits.contains_key(name))
        {
            let count = self.waits.entry(name.clone()).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// No decision depends on these, so they are not sent again if the report is lost.
    pub(super) fn add_clients_to(&mut self, report: &mut FollowerReport) {
        report.clients.extend(std::mem::take(&mut self.clients));
        report.waits.extend(std::mem::take(&mut self.waits));
    }

    pub(super) fn is_report_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Returns the workloads that have been used, and those that are paused. If the report does not get
    /// through, the uses must be given back to [`Self::on_report_lost`].
    pub(super) fn take_report(
        &mut self,
        workloads: &impl Pausable,
        with_requests: &BTreeSet<Key>,
    ) -> (Vec<ObjectName>, Tickets) {
        let mut used = std::mem::take(&mut self.used);
        used.extend(
            with_requests.iter().filter_map(|&key| Some(workloads.summary(key)?.name.clone())),
        );
        self.paused.retain(|&key, _| workloads.summary(key).is_some());
        self.is_urgent = false;
        (used.into_iter().collect(), with_names(&self.paused, workloads))
    }

    pub(super) fn on_report_lost(&mut self, workloads: &impl Pausable, used: &[ObjectName]) {
        self.used.extend(used.iter().filter(|name| workloads.key_of(name).is_some()).cloned());
    }

    pub(super) fn on_reply(
        &mut self,
        workloads: &mut impl Pausable,
        pause: &[(ObjectName, u64)],
        resume: &[(ObjectName, Version)],
    ) {
        let resumed = BTreeMap::from_iter(resume.iter().cloned());
        for key in Vec::from_iter(self.paused.keys().copied()) {
            let Some(summary) = workloads.summary(key) else { continue };
            if let Some(&version) = resumed.get(summary.name) {
                workloads.pause_of(key).resume_at(version);
                self.paused.remove(&key);
            }
            workloads.reconsider(key);
        }
        for (name, ticket) in pause {
            if let Some(key) = workloads.key_of(name)
                && workloads.summary(key).is_some_and(|it| it.in_flight == 0)
            {
                workloads.pause_of(key).begin();
                self.is_urgent |= self.paused.insert(key, *ticket) != Some(*ticket);
            }
        }
    }

    /// A follower that can reach no leader goes on serving whatever is awake.
    pub(super) fn resume_all(&mut self, workloads: &mut impl Pausable) {
        for key in std::mem::take(&mut self.paused).into_keys() {
            if workloads.summary(key).is_some() {
                workloads.pause_of(key).resume();
                workloads.reconsider(key);
            }
        }
    }
}

/// How many requests are in flight to each of these workloads that has any.
pub(super) fn open_requests(
    workloads: &impl Pausable,
    keys: &BTreeSet<Key>,
) -> Vec<(ObjectName, usize)> {
    let busy = keys.iter().filter_map(|&key| workloads.summary(key)).filter(|it| it.in_flight > 0);
    busy.map(|it| (it.name.clone(), it.in_flight)).collect()
}

fn with_names(tickets: &BTreeMap<Key, u64>, workloads: &impl Pausable) -> Tickets {
    let named = |(&key, &ticket)| Some((workloads.summary(key)?.name.clone(), ticket));
    tickets.iter().filter_map(named).collect()
}
