//! P1 and P2, judged by what the scheduler is told and what happens to the Pats.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName, Verb};
use ebb_core::{Answer, Call, CallId, Command, Input, Reason, Time};
use serde_json::Value;

use super::allowance::{ELECTION_WAIT, drift};
use super::calls::unwrapped;
use super::history::{History, target};
use super::{Breach, promise};
use crate::model::Model;
use crate::model::fact::{Actor, Change, Fact, PatState, Stage, handed_out};

const RESERVED: Duration = Duration::from_secs(300);
const EMPTY_FOR: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(30);
const SLACK: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct PatChecker {
    calls: BTreeMap<CallId, PatCall>,
    handed_out: BTreeMap<String, Time>,
    instances: BTreeMap<usize, Vec<String>>,
    empty_since: BTreeMap<ObjectName, Time>,
    /// When anyone but ebb and the operator last wrote each Pat.
    edited_at: BTreeMap<ObjectName, Time>,
}

struct PatCall {
    process: u32,
    pat: ObjectName,
    role: Value,
    arrived: Time,
}

impl PatChecker {
    pub(super) fn observe(&mut self, history: &History, model: &Model, fact: &Fact<'_>) -> Breach {
        match *fact {
            Fact::Stopped { process, .. } => self.calls.retain(|_, call| call.process != process),
            Fact::Told(_, Input::HangUp(id), _) => _ = self.calls.remove(id),
            Fact::Instance { number, pods } => _ = self.instances.insert(number, pods.to_vec()),
            Fact::Told(process, Input::Call { id, call }, _) => {
                let Call::Pat { request, .. } = unwrapped(call) else { return Ok(()) };
                let mut request: Value = serde_json::from_str(request).unwrap_or_default();
                // The digest of no security groups.
                let name =
                    format!("pat-{}-e3b0c442", request["subnetID"].as_str().unwrap_or_default());
                let pat = ObjectName::new("default", name);
                let role = request["xrole"].take();
                self.calls.insert(*id, PatCall { process, pat, role, arrived: model.now });
            }
            Fact::Commanded(_, Command::Answer { call, answer }) => {
                return self.on_answer(history, model, *call, answer);
            }
            Fact::Commanded(by, Command::Request { request, .. }) if request.kind == Kind::Pat => {
                let name = target(request);
                let takes_away = match &request.verb {
                    Verb::Delete { .. } => true,
                    Verb::Patch { patch, .. } => patch["spec"]["require_count"] == 0,
                    _ => false,
                };
                let awaited =
                    self.calls.values().any(|call| call.process == by && call.pat == name);
                return promise(!(takes_away && awaited), "P1", || {
                    format!("Pat {name} was emptied or deleted while a caller waited")
                });
            }
            Fact::Changed(change, by) if change.kind == Kind::Pat => {
                return self.on_change(model, change, by);
            }
            Fact::Tick => return self.on_time(history, model),
            Fact::Stage(Stage::Quiet) => {
                let left = model.api.all(Kind::Pat).find(|pat| pat.spec["require_count"].is_u64());
                return left.map_or(Ok(()), |pat| {
                    Err(("P2", format!("Pat {} outlives all use", pat.name())))
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn on_answer(
        &mut self,
        history: &History,
        model: &Model,
        call: CallId,
        answer: &Answer,
    ) -> Breach {
        let Some(PatCall { process, pat: name, role, arrived }) = self.calls.remove(&call) else {
            return Ok(());
        };
        let calm = history.faults_end_for_pats(model, Some(process));
        let edited_at = self.edited_at.get(&name);
        let undisturbed = calm < arrived && edited_at.is_none_or(|&at| at + SLACK < arrived);
        let passed_on = history.processes.get(&process).is_some_and(|it| it.reply.is_some());
        let pat = model.api.get(Kind::Pat, &name);
        match answer {
            // It was judged when the leader gave it.
            _ if passed_on => Ok(()),
            Answer::PatPods(reply) => {
                let pods = handed_out(reply);
                self.handed_out.extend(pods.iter().map(|pod| (pod.clone(), model.now)));
                let is_sound = |pat: &Object| {
                    let state = PatState::of(pat);
                    let kept = |pod| state.active.contains(pod) && !state.marked.contains(pod);
                    !pods.is_empty() && pods.iter().all(kept) && pat.spec["delegate_role"] == role
                };
                // ebb cannot know at once what others have done.
                let excused = edited_at.is_some() && !undisturbed;
                promise(excused || pat.is_some_and(is_sound), "P1", || {
                    format!(
                        "a caller of Pat {name} got {pods:?}, which are idle, gone or another role's"
                    )
                })
            }
            Answer::Failed(cause)
                if matches!(
                    cause.reason,
                    Reason::Conflict | Reason::BadCall | Reason::Undecodable
                ) =>
            {
                Ok(())
            }
            _ => promise(!undisturbed, "P2", || {
                format!("with no fault, a caller of Pat {name} got {answer:?}")
            }),
        }
    }

    fn on_change(&mut self, model: &Model, change: &Change, by: Actor) -> Breach {
        let name = &change.name;
        let after = change.after.as_ref().map(PatState::of);
        let empty_since = self.empty_since.remove(name);
        if after.as_ref().is_some_and(PatState::is_empty) {
            self.empty_since.insert(name.clone(), empty_since.unwrap_or(model.now));
        }
        if by == Actor::User {
            self.edited_at.insert(name.clone(), model.now);
        }
        let (Actor::Ebb | Actor::DeadEbb, Some(before)) =
            (by, change.before.as_ref().map(PatState::of))
        else {
            return Ok(());
        };
        let Some(after) = after else {
            let empty = empty_since.map(|since| model.now - since).unwrap_or_default();
            return promise(empty >= EMPTY_FOR, "P2", || {
                format!("Pat {name} was deleted after {empty:.0?} of being empty")
            });
        };
        let is_needed = |pod: &&String| {
            self.instances.values().flatten().any(|used| used == *pod)
                || self.handed_out.get(*pod).is_some_and(|&at| model.now - at < RESERVED)
        };
        let needed: Vec<_> = after.pods.iter().filter(is_needed).collect();
        let marks_one =
            needed.iter().any(|pod| after.marked.contains(pod) && !before.marked.contains(pod));
        let too_few = after.required < needed.len().min(before.required);
        promise(!marks_one && !too_few, "P1", || {
            format!("Pat {name} was scaled below its need of {needed:?}")
        })
    }

    fn on_time(&self, history: &History, model: &Model) -> Breach {
        self.calls.values().try_for_each(|PatCall { process, pat, arrived, .. }| {
            let calm = history.faults_end_for_pats(model, Some(*process));
            let delayed = model.replicated && calm > *arrived;
            // Twice the drift also covers the way back from the leader.
            let passing_on = drift(model, PATIENCE * 2);
            let deadline = *arrived + PATIENCE + ELECTION_WAIT * delayed.into() + passing_on;
            promise(model.now <= deadline.max(calm), "P2", || {
                format!("a caller of Pat {pat} still waits after its deadline")
            })
        })?;
        self.empty_since.iter().try_for_each(|(name, &since)| {
            let edited_at = self.edited_at.get(name).copied().unwrap_or_default();
            let since = since.max(history.faults_end_for_pats(model, None)).max(edited_at);
            promise(model.now <= since + EMPTY_FOR + SLACK, "P2", || {
                format!("Pat {name} has been empty for over ten minutes")
            })
        })
    }
}
