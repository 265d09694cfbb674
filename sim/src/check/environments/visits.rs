//! Decides for itself which requests are use, remembers those, and checks what ebb answers in a pod's place.
//!
//! E1: ebb answers a request itself only if a rule matches, and never holds one that matches.
//! E2: only a browser gets the waiting page, and none is held for much more than a second.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::ObjectName;
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};

use super::Situation;
use crate::check::calls::unwrapped;
use crate::check::{Breach, promise};
use crate::model::fact::{Fact, Visit};
use crate::model::members::Member;

const PROBES: [&str; 3] = ["kube-probe/", "Prometheus/", "ELB-HealthChecker/"];
/// A browser is held for a second, and again if a pod that seemed ready refuses it.
const HELD_MAX: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct Visits {
    pub(super) open: BTreeMap<CallId, Open>,
    /// For each process and member, the last use that has reached a pod.
    pub(super) served: BTreeMap<(u32, ObjectName), Served>,
    /// When a use of each member last arrived.
    pub(super) arrived: BTreeMap<ObjectName, Time>,
    /// When ebb may last have taken each member for used.
    perhaps_used: BTreeMap<ObjectName, Time>,
    /// When `ebb sleep` last named each group.
    asked_to_sleep: BTreeMap<String, Time>,
}

pub(super) struct Open {
    pub(super) member: ObjectName,
    /// This is `None` until a process has taken it.
    pub(super) process: Option<u32>,
    class: Class,
    may_get_page: bool,
    began: Time,
    /// When it last began to wait for a pod.
    since: Time,
    pub(super) has_pod: bool,
    is_silent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Use,
    Ignored,
    Internal,
    /// ebb may not have known the annotations that it had to go by.
    InDoubt,
}

pub(super) struct Served {
    pub(super) began: Time,
    pub(super) until: Time,
}

impl Open {
    pub(super) fn is_use(&self) -> bool {
        self.class == Class::Use && !self.is_silent
    }
}

impl Visits {
    pub(super) fn observe(&mut self, situation: &Situation<'_>, fact: &Fact<'_>) -> Breach {
        let now = situation.model.now;
        if situation.is_in_doubt {
            self.open.values_mut().for_each(|open| open.class = Class::InDoubt);
        }
        match *fact {
            Fact::Visit(visit) => self.on_visit(situation, visit),
            Fact::Told(process, Input::Call { id, call }, _) => {
                self.on_call(situation, process, *id, call);
            }
            Fact::Commanded(_, Command::Report(Notice::KeptAsleep { function, .. })) => {
                let name = ObjectName::new(
                    function.namespace.clone(),
                    function.name.rsplit('/').next().unwrap_or_default(),
                );
                let members = situation.members.iter().filter(|it| it.name == name);
                self.asked_to_sleep.extend(members.map(|it| (it.group.clone(), now)));
            }
            Fact::Told(_, Input::Silent(id), _) => self.touch(now, *id, |it| it.is_silent = true),
            Fact::Told(_, Input::HangUp(id), _) | Fact::Commanded(_, Command::Close(id)) => {
                self.close(now, *id);
            }
            Fact::Commanded(_, Command::Answer { call, answer }) => {
                return self.on_answer(situation, *call, answer);
            }
            Fact::Stopped { process, .. } => self.open.retain(|_, it| it.process != Some(process)),
            Fact::Tick => return self.open.values().try_for_each(|it| is_not_held(situation, it)),
            _ => {}
        }
        Ok(())
    }

    /// When ebb may last have taken the member for used, which is now if a connection to it is open.
    pub(super) fn perhaps_used_at(&self, member: &Member, now: Time) -> Time {
        let counts = |it: &Open| matches!(it.class, Class::Use | Class::InDoubt) && !it.is_silent;
        match self
            .open
            .values()
            .any(|it| it.member == member.name && it.process.is_some() && counts(it))
        {
            true => now,
            false => self.perhaps_used.get(&member.name).copied().unwrap_or_default(),
        }
    }

    /// Whether `ebb sleep` may have waived the idle time of a use that began then.
    pub(super) fn is_waived(&self, member: &Member, began: Time) -> bool {
        self.asked_to_sleep.get(&member.group).is_some_and(|&at| began <= at)
    }

    fn on_visit(&mut self, situation: &Situation<'_>, visit: &Visit<'_>) {
        let Some(member) = situation.entered_by(visit.entrance) else { return };
        let Visit { client, is_http, .. } = *visit;
        let is_probe = is_http && PROBES.iter().any(|it| client.agent.starts_with(it));
        let is_from = |it: &Member| visit.pod_of == Some(&it.name);
        let class = if situation.is_in_doubt || (visit.pod_of.is_some() && !situation.is_calm()) {
            Class::InDoubt
        } else if member.group(situation.members).any(is_from) {
            Class::Internal
        } else if member.rules.matches(client, is_http) || (is_probe && !member.is_function) {
            Class::Ignored
        } else {
            Class::Use
        };
        let open = Open {
            member: member.name.clone(),
            process: None,
            class,
            may_get_page: is_http && client.browser && member.has_waiting_page,
            began: situation.model.now,
            since: situation.model.now,
            has_pod: false,
            is_silent: false,
        };
        self.open.insert(visit.call, open);
    }

    fn on_call(&mut self, situation: &Situation<'_>, process: u32, id: CallId, call: &Call) {
        let now = situation.model.now;
        match unwrapped(call) {
            Call::Sleep(name) | Call::SleepService(name) => {
                self.asked_to_sleep
                    .extend(situation.entered_by(name).map(|it| (it.group.clone(), now)));
            }
            Call::Address { .. } | Call::Tap(_) => {
                let functions = situation.members.iter().filter(|it| it.is_function);
                let until = now + situation.model.config.router_address_ttl;
                self.perhaps_used.extend(functions.map(|it| (it.name.clone(), until)));
            }
            Call::Reroute => self.touch(now, id, |it| (it.has_pod, it.since) = (false, now)),
            Call::Resume => {}
            _ => {
                self.touch(now, id, |it| {
                    (it.process, it.began, it.since) = (Some(process), now, now)
                });
                let used = self.open.get(&id).filter(|it| it.is_use());
                self.arrived.extend(used.map(|it| (it.member.clone(), now)));
            }
        }
    }

    fn on_answer(&mut self, situation: &Situation<'_>, id: CallId, answer: &Answer) -> Breach {
        let now = situation.model.now;
        let Some(open) = self.open.get(&id) else { return Ok(()) };
        let Some(member) = situation.member(&open.member) else {
            self.close(now, id);
            return Ok(());
        };
        let (name, is_sure) = (member.label(), open.class != Class::InDoubt);
        match answer {
            Answer::Ignored { .. } => {
                promise(!is_sure || open.class == Class::Ignored, "E1", || {
                    format!("ebb has answered a request for {name} that no rule matches")
                })?
            }
            Answer::Starting(_) => promise(!is_sure || open.may_get_page, "E2", || {
                format!("a client of {name} that must be held has got the waiting page")
            })?,
            Answer::Target(_) if situation.is_calm() && open.is_use() => {
                if let Some(need) = situation.unready_need_of(member).map(Member::label) {
                    return Err((
                        "E5",
                        format!("a request has reached {name} before {need} is ready"),
                    ));
                }
            }
            _ => {}
        }
        match answer {
            Answer::Target(_) => self.touch(now, id, |it| it.has_pod = true),
            Answer::Done => self.touch(now, id, |it| it.is_silent = false),
            _ => self.close(now, id),
        }
        Ok(())
    }

    fn close(&mut self, now: Time, id: CallId) {
        self.touch(now, id, |_| {});
        self.open.remove(&id);
    }

    /// Changes an open visit, and notes it as use if it is one before or after.
    fn touch(&mut self, now: Time, id: CallId, change: impl FnOnce(&mut Open)) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let was_silent = open.is_silent;
        change(open);
        if was_silent && open.is_silent {
            return;
        }
        if matches!(open.class, Class::Use | Class::InDoubt) {
            let at = self.perhaps_used.entry(open.member.clone()).or_default();
            *at = now.max(*at);
        }
        if let (Class::Use, true, Some(process)) = (open.class, open.has_pod, open.process) {
            let served = Served { began: open.began, until: now };
            self.served.insert((process, open.member.clone()), served);
        }
    }
}

fn is_not_held(situation: &Situation<'_>, open: &Open) -> Breach {
    let held = situation.model.now - open.since.max(situation.calm_from);
    if open.has_pod || open.process.is_none() || held <= HELD_MAX {
        return Ok(());
    }
    let name = &open.member;
    promise(open.class != Class::Ignored, "E1", || {
        format!("a request for {name} that a rule matches has been held for {held:.1?}")
    })?;
    promise(open.class != Class::Use || !open.may_get_page, "E2", || {
        format!("a browser has waited for {name} for {held:.1?}, and has got no page")
    })
}
