//! F3, F4, F6 and F8 across replicas, from the history of each Function and the calls to them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ebb_core::api::{Kind, Name, ObjectName};
use ebb_core::{Answer, Call, CallId, Command, Input, Reason, Time};

use crate::check::case::{Policy, is_container_function};
use crate::check::{Breach, promise};
use crate::fact::{Actor, Change, Fact, ReplicaNews, Stage, replicas};
use crate::world::{Scene, workload_at};

/// For a report, a confirmation, a follower that is presumed dead, and the API budget.
const SLEEP_SLACK: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Ledger {
    /// By workload.
    histories: BTreeMap<ObjectName, History>,
    /// Each with its process and its function, and whether it wants an address.
    open: BTreeMap<CallId, (u32, ObjectName, bool)>,
    probing: bool,
}

#[derive(Default)]
struct History {
    function: ObjectName,
    uid: Name,
    /// Each `MinScale` that it has had. 0 also stands for one that cannot be read.
    minimums: BTreeSet<u64>,
    was_disowned: bool,
    /// The last call for it, or change to it or its Deployment.
    stirred_at: Time,
}

impl Ledger {
    pub(super) fn observe(&mut self, scene: &Scene, fact: &Fact<'_>) -> Breach {
        match *fact {
            Fact::Changed(change, by) => return self.on_change(scene, change, by),
            Fact::Replica(life, ReplicaNews::Told(input)) => self.on_input(scene, life, input),
            Fact::Replica(life, ReplicaNews::Gone) => self.open.retain(|_, (of, ..)| *of != life),
            Fact::Replica(_, ReplicaNews::Commanded(Command::Answer { call, answer })) => {
                return self.on_answer(scene, *call, answer);
            }
            Fact::Tick => return self.never_late(scene),
            Fact::Stage(Stage::Probing) => self.probing = true,
            Fact::Stage(Stage::Over) => {
                return promise(self.open.is_empty(), "F5", || "a caller has had no answer".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn on_change(&mut self, scene: &Scene, change: &Change, by: Actor) -> Breach {
        if change.kind == Kind::Function {
            let function = change.object();
            let history = self.histories.entry(scene.workload_of(function)).or_default();
            (history.function, history.uid) = (function.name(), function.metadata.uid.clone());
            history
                .minimums
                .insert(Policy::read(&function.spec).and_then(|it| it.min).unwrap_or(0));
            history.was_disowned |= !change.after.as_ref().is_some_and(is_container_function);
            history.stirred_at = scene.now;
        }
        let Some(history) = self.histories.get_mut(&change.name) else { return Ok(()) };
        history.stirred_at = scene.now;
        if !matches!(by, Actor::Ebb | Actor::DeadEbb) {
            return Ok(());
        }
        let may_go = history.was_disowned && scene.watches(&history.function.namespace);
        promise(change.after.is_some() || may_go, "F6", || {
            format!(
                "the {} of {} was deleted, and its Function has always wanted it",
                change.kind, history.function
            )
        })?;
        let Some((from, to)) = change.scaling() else { return Ok(()) };
        promise(history.minimums.contains(&to) || (from, to) == (0, 1), "F4", || {
            format!(
                "{} was scaled from {from} to {to}, which has never been its minimum",
                history.function
            )
        })
    }

    fn on_input(&mut self, scene: &Scene, life: u32, input: &Input) {
        match input {
            Input::Call {
                id,
                call: call @ (Call::Address { function, .. } | Call::Forward { function, .. }),
            } => {
                self.open
                    .insert(*id, (life, function.clone(), matches!(call, Call::Address { .. })));
            }
            Input::Call { call: Call::Tap(addresses), .. } => {
                for address in addresses {
                    self.histories
                        .entry(workload_at(address))
                        .and_modify(|it| it.stirred_at = scene.now);
                }
            }
            Input::HangUp(id) => self.close(scene, *id),
            _ => {}
        }
    }

    fn on_answer(&mut self, scene: &Scene, call: CallId, answer: &Answer) -> Breach {
        let is_probe =
            self.probing && self.open.get(&call).is_some_and(|&(.., wants_address)| wants_address);
        if !matches!(answer, Answer::Target(_)) {
            self.close(scene, call);
        }
        let Answer::Failed(cause) = answer else { return Ok(()) };
        let is_ebbs =
            matches!(cause.reason, Reason::NoLeader | Reason::Unavailable | Reason::Overloaded);
        promise(!is_probe || !is_ebbs, "F8", || format!("with no fault left, a caller got {cause}"))
    }

    fn close(&mut self, scene: &Scene, call: CallId) {
        let Some((_, function, _)) = self.open.remove(&call) else { return };
        let histories = self.histories.values_mut().filter(|it| it.function == function);
        histories.for_each(|history| history.stirred_at = scene.now);
    }

    fn never_late(&self, scene: &Scene) -> Breach {
        self.histories.iter().try_for_each(|(workload, history)| {
            let function = scene.api.get(Kind::Function, &history.function);
            let function =
                function.filter(|it| it.metadata.uid == history.uid && is_container_function(it));
            let policy =
                function.and_then(|it| Policy::read(&it.spec)).filter(|it| it.min == Some(0));
            let Some((policy, deployment)) = policy.zip(scene.api.get(Kind::Deployment, workload))
            else {
                return Ok(());
            };
            let settled = ["replicas", "readyReplicas", "updatedReplicas"]
                .iter()
                .all(|key| deployment.status[key] == replicas(deployment));
            let awake =
                settled && replicas(deployment) > 0 && scene.watches(&history.function.namespace);
            let unused = !self.open.values().any(|(_, function, _)| *function == history.function);
            let quiet = scene.now - history.stirred_at.max(scene.calm_from);
            let overdue = quiet > policy.idle.max(scene.config.router_address_ttl) + SLEEP_SLACK;
            promise(!(awake && unused && overdue && history.minimums.len() == 1), "F3", || {
                format!("{} is still awake after {quiet:?} with no use", history.function)
            })
        })
    }
}
