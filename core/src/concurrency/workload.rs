//! One workload that is scaled on its requests: its load on every replica, and the room that this one has.

use std::collections::BTreeMap;
use std::time::Duration;

use super::drain::{Drain, Stage};
use super::exclusions::Exclusions;
use super::sizer::Sizer;
use super::{Position, Snapshot, slots};
use crate::api::Name;
use crate::base::Env;
use crate::election::{Followers, SILENCE};
use crate::policy::ConcurrencyPolicy;
use crate::routing::{Load, PerPod, Room};
use crate::{ConcurrencyReport, Time};

/// While more pods are coming, the ready ones take only their share, for up to this long after the last sign of progress.
const SHARING: Duration = Duration::from_secs(5);
/// A follower whose requests wait reports many times a second. One that has stopped keeps no place in the queue.
const QUEUE_PATIENCE: Duration = Duration::from_secs(1);
/// A new leader has heard from its followers after this long, and knows which slots are taken.
const FIRST_REPORTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Workload {
    /// This is `None` if the workload is not scaled on its requests, and only its exclusions are left.
    pub(super) policy: Option<ConcurrencyPolicy>,
    pub(super) snapshot: Snapshot,
    pub(super) load: Load,
    pub(super) exclusions: Exclusions,
    /// When the count last rose, a pod last became ready, or the pods became too few.
    progressed_at: Time,
    was_short: bool,
    pub(super) leader: LeaderState,
    pub(super) follower: FollowerState,
}

#[derive(Default)]
pub(super) struct LeaderState {
    /// What each follower has last reported, with the grants since, and when.
    pub(super) loads: BTreeMap<Name, (Time, Load)>,
    pub(super) sizer: Sizer,
    pub(super) drain: Option<Drain>,
    /// The ticket of the last drain, and those of its pods that have stayed.
    pub(super) resumed: Option<(u64, Vec<Name>)>,
    pub(super) lowest_cost: i32,
    /// Why the last deletion cost could not be written, and when the next drain may begin.
    pub(super) failure: Option<(Name, Time)>,
}

#[derive(Default)]
pub(super) struct FollowerState {
    pub(super) load_elsewhere: usize,
    pub(super) reported_load: usize,
    pub(super) grants: PerPod,
}

impl Workload {
    pub(super) fn observe(&mut self, now: Time, snapshot: Snapshot, load: Load) {
        let before = std::mem::replace(&mut self.snapshot, snapshot);
        self.load = load;
        self.exclusions.expire(now);
        self.leader.loads.retain(|_, (heard, _)| now - *heard < SILENCE);
        let is_short = self.pods_needed() as usize > self.snapshot.serving().count();
        let has_grown = self.snapshot.replicas > before.replicas
            || self.snapshot.serving().count() > before.serving().count();
        if !std::mem::replace(&mut self.was_short, is_short) || has_grown {
            self.progressed_at = now;
        }
    }

    /// This returns false if the request may have to wait, or calls for another count of pods.
    pub(super) fn count_if_routine(&mut self, now: Time, change: isize) -> bool {
        let Some(policy) = self.policy.filter(|policy| policy.limit.is_none()) else {
            return false;
        };
        let total = self.total_load().saturating_add_signed(change);
        let needed = policy.pods_for(total).max(1);
        let is_routine = needed == self.leader.sizer.needed().max(1)
            && needed as usize <= self.snapshot.serving().count()
            && needed <= self.snapshot.replicas
            && self.load.waiting == 0
            && self.leader.drain.is_none()
            && self.exclusions.is_empty();
        if is_routine {
            // Only a limit and a drain ask which pod has a request, and a reconcile comes before either.
            self.load = Load {
                unplaced: self.load.total().saturating_add_signed(change),
                ..Load::default()
            };
            self.leader.sizer.observe(now, policy, total, self.snapshot.replicas);
        }
        is_routine
    }

    pub(super) fn total_load(&self) -> usize {
        self.loads().map(Load::total).sum::<usize>() + self.follower.load_elsewhere
    }

    pub(super) fn pods_needed(&self) -> u32 {
        self.policy.map_or(0, |policy| policy.pods_for(self.total_load()))
    }

    pub(super) fn room(&self, now: Time, position: Position) -> Room {
        let mut room = Room { excluded: self.exclusions.pods(), ..Room::default() };
        match (self.policy.and_then(|policy| policy.limit), position) {
            (Some(limit), Position::Leading(since)) => {
                let free = self.free_slots(now, limit, since);
                room.turns =
                    Some(slots::turns(&free, &self.load, self.queued_followers(now, None)));
                room.slots = Some(free);
            }
            (Some(_), Position::Following) => room.slots = Some(self.follower.grants.clone()),
            (Some(limit), Position::Alone) => room.slots = Some(self.slots_within(limit)),
            // Otherwise the first pod to be ready would get the whole burst.
            (None, _) if self.was_short && now < self.progressed_at + SHARING => {
                let share = self.load.total().div_ceil(self.pods_needed().max(1) as usize);
                room.slots = Some(self.slots_within(share.try_into().unwrap_or(u32::MAX)));
            }
            (None, _) => {}
        }
        room
    }

    /// The slots that a follower gets for the requests that it has just reported.
    pub(super) fn grant(&mut self, now: Time, follower: &Name, leads_since: Time) -> PerPod {
        let (Some(limit), Some((_, load))) =
            (self.policy.and_then(|it| it.limit), self.leader.loads.get(follower))
        else {
            return PerPod::new();
        };
        let free = self.free_slots(now, limit, leads_since);
        let others = self.queued_followers(now, Some(follower)).chain([&self.load]);
        let count = slots::turns(&free, load, others);
        let grants = slots::grant(free, count);
        if let Some((_, load)) = self.leader.loads.get_mut(follower) {
            grants
                .iter()
                .for_each(|(pod, count)| *load.in_flight.entry(pod.clone()).or_default() += count);
            load.waiting -= count;
            load.arrivals.drain(..count.min(load.arrivals.len()));
        }
        grants
    }

    /// Begins, advances or ends a drain. Only the leader calls this.
    pub(super) fn update_drain(&mut self, env: &mut Env, followers: Option<&Followers>) {
        let now = env.now;
        let is_wanted = self.lowest_count(now) < self.snapshot.replicas;
        if let Some(drain) = &self.leader.drain
            && let Some(remaining) = drain.outcome(now, &self.snapshot, is_wanted)
        {
            self.end_drain(remaining);
        }
        let may_begin = self.leader.failure.as_ref().is_none_or(|&(_, retry_at)| retry_at <= now);
        if is_wanted && may_begin && self.leader.drain.is_none() {
            let in_flight = |pod: &str| self.loads().map(|load| load.at(pod)).sum();
            // Every JSON reader keeps a number of 53 bits whole.
            self.leader.drain = Drain::begin(env.random.u64(1..1 << 53), &self.snapshot, in_flight);
        }
        let Some(drain) = &mut self.leader.drain else { return };
        self.exclusions.add(drain.ticket, &drain.pods);
        let is_drained = self.exclusions.is_drained(drain.ticket, &self.load)
            && followers.is_none_or(|followers| followers.all_confirm(now, drain.ticket));
        drain.stage = match drain.stage {
            Stage::Emptying if is_drained && self.snapshot.is_stateful_set => Stage::Marked(now),
            Stage::Emptying if is_drained => Stage::Marking,
            // A follower that has joined since may have a request there.
            Stage::Marked(_) if !is_drained => Stage::Emptying,
            unchanged => unchanged,
        };
    }

    pub(super) fn end_drain(&mut self, remaining: Vec<Name>) {
        let Some(drain) = self.leader.drain.take() else { return };
        self.exclusions.resume(drain.ticket, &remaining);
        self.leader.resumed = Some((drain.ticket, remaining));
    }

    /// How many pods it should have while it is awake, if it has no more than that.
    pub(super) fn count_wanted(&self) -> u32 {
        self.leader.sizer.needed().max(self.policy.map_or(0, |policy| policy.min_replicas))
    }

    /// The count to write for a workload that has pods, if that differs from the one that it has.
    pub(super) fn count_to_write(&self, now: Time) -> Option<u32> {
        let Self { snapshot, leader: LeaderState { sizer, drain, .. }, .. } = self;
        let lowest = self.lowest_count(now);
        if self.count_wanted() > snapshot.replicas {
            return (now >= sizer.gathers_until().max(sizer.paused_until()))
                .then(|| self.count_wanted());
        }
        // Pods that could not be created need no drain.
        let existing = u32::try_from(snapshot.pods.len()).unwrap_or(u32::MAX);
        if snapshot.is_steady
            && snapshot.are_pods_refused
            && existing.max(lowest) < snapshot.replicas
        {
            return Some(existing.max(lowest));
        }
        drain.as_ref().filter(|_| lowest < snapshot.replicas)?.count_to_write(now, snapshot)
    }

    /// The next moment at which time alone changes a conclusion.
    pub(super) fn deadline(&self, now: Time, position: Position) -> Option<Time> {
        let LeaderState { loads, sizer, drain, failure, .. } = &self.leader;
        let of_followers =
            loads.values().flat_map(|&(heard, _)| [heard + QUEUE_PATIENCE, heard + SILENCE]);
        let leads_since = if let Position::Leading(since) = position { Some(since) } else { None };
        // A drain waits for followers that may have died, of which nothing tells.
        let recheck = drain.as_ref().zip(leads_since).map(|_| now + QUEUE_PATIENCE);
        let deadlines = [
            self.exclusions.next_expiry(),
            self.was_short.then(|| self.progressed_at + SHARING),
            leads_since.map(|since| since + FIRST_REPORTS),
            Some(sizer.gathers_until()),
            Some(sizer.paused_until()),
            self.policy.and_then(|policy| sizer.scales_down_at(policy)),
            drain.as_ref().and_then(Drain::deadline),
            failure.as_ref().map(|&(_, retry_at)| retry_at),
            recheck,
        ];
        deadlines.into_iter().flatten().chain(of_followers).filter(|&at| at > now).min()
    }

    pub(super) fn report(&self, now: Time) -> Option<ConcurrencyReport> {
        let policy = self.policy?;
        let may_shrink = self.snapshot.replicas > self.snapshot.min_replicas;
        let scales_down_at = self.leader.sizer.scales_down_at(policy).filter(|_| may_shrink);
        Some(ConcurrencyReport {
            target: policy.target,
            limit: policy.limit,
            max_replicas: policy.max_replicas,
            requests: self.total_load(),
            scales_down_in_seconds: scales_down_at.map(|at| (at - now).as_secs()),
            draining: self.leader.drain.as_ref().map(|drain| drain.victim.name.clone()),
            error: self.leader.failure.as_ref().map(|(error, _)| error.clone()),
        })
    }

    /// The fewest pods that the workload may have now, short of going to sleep.
    fn lowest_count(&self, now: Time) -> u32 {
        match self.policy {
            Some(policy) if now >= self.leader.sizer.paused_until() => {
                self.leader.sizer.peak(policy).max(self.snapshot.min_replicas)
            }
            _ => self.snapshot.replicas,
        }
    }

    fn loads(&self) -> impl Iterator<Item = &Load> + Clone {
        self.leader.loads.values().map(|(_, load)| load).chain([&self.load])
    }

    fn queued_followers(
        &self,
        now: Time,
        except: Option<&Name>,
    ) -> impl Iterator<Item = &Load> + Clone {
        let loads = self.leader.loads.iter();
        loads
            .filter(move |(name, (heard, _))| {
                Some(*name) != except && now - *heard < QUEUE_PATIENCE
            })
            .map(|(_, (_, load))| load)
    }

    fn free_slots(&self, now: Time, limit: u32, leads_since: Time) -> PerPod {
        if now < leads_since + FIRST_REPORTS {
            return PerPod::new();
        }
        slots::free(limit, &self.usable_pods(), self.loads())
    }

    /// The slots of each pod, if this replica's requests were the only ones.
    fn slots_within(&self, limit: u32) -> PerPod {
        slots::free(limit, &self.usable_pods(), [&self.load].into_iter())
    }

    fn usable_pods(&self) -> Vec<&Name> {
        let excluded = self.exclusions.pods();
        self.snapshot.serving().map(|pod| &pod.uid).filter(|uid| !excluded.contains(uid)).collect()
    }
}
