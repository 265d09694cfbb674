//! One group, and what follows for each member from the state of the others.

use std::collections::BTreeMap;

use super::order::Order;
use crate::StartStage;
use crate::api::{Name, ObjectName};
use crate::kube::Freshness;

const MEMBERS_MAX: usize = 250;

/// What a source says of one workload.
#[derive(Clone, PartialEq)]
pub(crate) struct Member {
    pub(crate) group: Name,
    /// The names by which `ebb/needs` can refer to it, such as `deployment/web` and `service/web`.
    pub(crate) aliases: Vec<Name>,
    pub(crate) needs: Vec<Name>,
    /// It is not started until those are ready. Otherwise only its first request waits for them.
    pub(crate) needs_before_start: bool,
    /// A request can reach it, or it has hours.
    pub(crate) can_wake_the_group: bool,
    pub(crate) is_cron_job: bool,
    pub(crate) activity: Activity,
    pub(crate) presence: Presence,
    pub(crate) stage: StartStage,
}

/// What a member wants by itself, whatever the others do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    /// Its annotations keep it awake.
    Kept,
    /// It has been used from outside within its idle time, or is starting.
    InUse,
    /// It is idle, but something else forbids its sleep. That wakes nobody.
    CannotSleep,
    /// It is idle, and another replica of ebb may still pass a request to it.
    Idle,
    /// It is idle and paused on every replica, or has no pods.
    Paused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Its replica count is above zero.
    Up,
    /// Its count is zero, and pods or Jobs are still running.
    Stopping,
    Gone,
}

/// What its group asks of one member. The default is for one that has only just joined.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Verdict {
    /// Some member is in use or kept awake, so all must be awake.
    pub(crate) is_wanted: bool,
    /// All members are idle.
    pub(crate) is_due: bool,
    /// No request from outside can be under way in any member, so none can need this one.
    pub(crate) is_paused: bool,
    /// A member that must go to sleep before this one still runs.
    pub(crate) is_needed: bool,
    pub(crate) may_start: bool,
    /// It has been woken, and what it needs has not been ready since.
    pub(crate) holds_requests: bool,
    pub(crate) mistake: Option<Name>,
}

#[derive(Default)]
pub(super) struct Group(BTreeMap<Name, Entry>);

struct Entry {
    member: Member,
    verdict: Verdict,
    /// What it needs has been ready at some time since its wake.
    has_had_its_needs: bool,
}

impl Member {
    pub(super) fn group_name(&self, namespace: &Name) -> ObjectName {
        ObjectName::new(namespace.clone(), self.group.clone())
    }
}

impl Group {
    pub(super) fn members(&self) -> impl Iterator<Item = (&Name, &Member)> {
        self.0.iter().map(|(name, entry)| (name, &entry.member))
    }

    pub(super) fn verdict(&self, name: &str) -> Option<&Verdict> {
        self.0.get(name).map(|entry| &entry.verdict)
    }

    /// This returns true if the member is new or has changed.
    pub(super) fn update(&mut self, name: &Name, member: Member) -> bool {
        match self.0.get_mut(name) {
            Some(entry) if entry.member == member => return false,
            Some(entry) => entry.member = member,
            None => {
                let has_had_its_needs = member.stage == StartStage::Ready;
                let entry = Entry { member, verdict: Verdict::default(), has_had_its_needs };
                self.0.insert(name.clone(), entry);
            }
        }
        true
    }

    /// This returns how many members are left.
    pub(super) fn remove(&mut self, name: &str) -> usize {
        self.0.remove(name);
        self.0.len()
    }

    /// Works out every verdict, and returns the members whose verdict has changed.
    pub(super) fn settle(&mut self, name: &str, freshness: Freshness) -> Vec<Name> {
        let verdicts = self.verdicts(name, freshness);
        let mut changed = Vec::new();
        for ((name, entry), (mut verdict, are_needs_ready)) in self.0.iter_mut().zip(verdicts) {
            let is_up = entry.member.presence == Presence::Up;
            entry.has_had_its_needs = is_up && (entry.has_had_its_needs || are_needs_ready);
            verdict.holds_requests = !entry.has_had_its_needs && !are_needs_ready;
            if std::mem::replace(&mut entry.verdict, verdict) != entry.verdict {
                changed.push(name.clone());
            }
        }
        changed
    }

    pub(super) fn holders_of(&self, name: &str) -> Vec<Name> {
        let members = Vec::from_iter(self.members());
        let order = self.order(&members);
        let own = members.iter().position(|(it, _)| ***it == *name);
        let is_due = self.verdict(name).is_some_and(|it| it.is_due);
        let holds = |index: usize, member: &Member| match own {
            Some(own) if is_due => stops_before(&members, &order, index, own),
            _ => {
                Some(index) != own && !matches!(member.activity, Activity::Idle | Activity::Paused)
            }
        };
        let holders = members.iter().enumerate().filter(|(index, (_, it))| holds(*index, it));
        holders.map(|(_, (name, _))| (*name).clone()).collect()
    }

    pub(super) fn unready_needs_of(&self, name: &str) -> Vec<Name> {
        let members = Vec::from_iter(self.members());
        let order = self.order(&members);
        let own = members.iter().position(|(it, _)| ***it == *name);
        let needed = own.into_iter().flat_map(|own| order.needs_of(own)).map(|&it| members[it]);
        needed.filter(|(_, it)| it.stage != StartStage::Ready).map(|it| it.0.clone()).collect()
    }

    /// Returns each member's verdict, and whether what it needs is ready.
    fn verdicts(&self, name: &str, freshness: Freshness) -> Vec<(Verdict, bool)> {
        let members = Vec::from_iter(self.members());
        let order = self.order(&members);
        let any = |test: fn(&Member) -> bool| members.iter().any(|(_, member)| test(member));
        let is_wanted = any(|it| matches!(it.activity, Activity::Kept | Activity::InUse));
        let is_due = freshness == Freshness::Current
            && !is_wanted
            && !any(|it| it.activity == Activity::CannotSleep);
        let is_paused = !any(|it| it.activity != Activity::Paused);
        let of_group = if members.len() > MEMBERS_MAX {
            Some(format!("its group {name} has more than {MEMBERS_MAX} members").into())
        } else if !any(|it| it.can_wake_the_group) {
            let lack = "has no managed Service, no Function and no hours, so nothing could wake it";
            Some(format!("its group {name} {lack}").into())
        } else {
            None
        };
        // Until everything has been listed, a member that seems to be missing may only be late.
        let knows_all = freshness > Freshness::Unlisted;
        let verdict = |own: usize| {
            let is_ready = |&index: &usize| members[index].1.stage == StartStage::Ready;
            let are_needs_ready = order.needs_of(own).iter().all(is_ready);
            let mistake = of_group.as_ref().or(order.mistake_of(own));
            let verdict = Verdict {
                is_wanted,
                is_due,
                is_paused,
                is_needed: members.len() <= MEMBERS_MAX
                    && (0..members.len()).any(|it| stops_before(&members, &order, it, own)),
                may_start: are_needs_ready || !members[own].1.needs_before_start,
                holds_requests: false,
                mistake: if knows_all { mistake.cloned() } else { None },
            };
            (verdict, are_needs_ready)
        };
        (0..members.len()).map(verdict).collect()
    }

    fn order(&self, members: &[(&Name, &Member)]) -> Order {
        if members.len() > MEMBERS_MAX { Order::default() } else { Order::new(members) }
    }
}

/// Whether one member still runs that must have stopped before another may. A Job could need any member.
fn stops_before(members: &[(&Name, &Member)], order: &Order, first: usize, second: usize) -> bool {
    let (member, other) = (members[first].1, members[second].1);
    member.presence != Presence::Gone
        && ((member.is_cron_job && !other.is_cron_job) || order.needs_of(first).contains(&second))
}
