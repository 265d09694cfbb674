//! W5: against another writer ebb's writes back off, and it says who that is.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName};
use ebb_core::{Command, Notice, Reason, Time};

use super::Calm;
use crate::check::{Breach, promise};
use crate::model::fact::{Actor, Change, Fact};
use crate::model::{Model, services};

/// The first pause is two minutes or more. A replica's clock can be a little off.
const FIRST_PAUSE: Duration = Duration::from_secs(115);
const NAMED_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Contests {
    /// When ebb last made its change to each object.
    written: BTreeMap<(Kind, ObjectName), Time>,
    undone: BTreeMap<(Kind, ObjectName), Undone>,
    last_named: Option<Time>,
}

/// The GitOps controller has undone ebb's change, within seconds.
struct Undone {
    at: Time,
    /// How many times in a row.
    rounds: u32,
}

impl Contests {
    pub(super) fn observe(&mut self, calm: &Calm, model: &Model, fact: &Fact<'_>) -> Breach {
        let now = model.now;
        match *fact {
            // A new process does not know the history, and a user's edit may begin it afresh.
            Fact::Started(_) | Fact::Changed(_, Actor::User) => {
                self.undone.clear();
                self.written.clear();
            }
            Fact::Commanded(_, Command::Report(Notice::Faulted { cause, .. }))
                if cause.reason == Reason::Contested && cause.message.contains("argocd") =>
            {
                self.last_named = Some(now)
            }
            Fact::Changed(change, Actor::GitOps) => self.on_git_ops(calm, now, change),
            Fact::Changed(change, Actor::Ebb)
                if change.scaling().is_some_and(|(from, _)| from == 0) =>
            {
                self.undone.remove(&(change.kind, change.name.clone()));
                self.written.remove(&(change.kind, change.name.clone()));
            }
            Fact::Changed(change, Actor::Ebb) if is_contestable(change) => {
                let key = (change.kind, change.name.clone());
                self.written.insert(key.clone(), now);
                if let Some(&Undone { at, rounds }) =
                    self.undone.get(&key).filter(|it| calm.from <= it.at)
                {
                    let pause = now - at;
                    return promise(pause >= FIRST_PAUSE * (1 << (rounds - 1)), "W5", || {
                        format!(
                            "ebb has written {} again {pause:.0?} after round {rounds} of a contest",
                            change.name
                        )
                    });
                }
            }
            Fact::Tick => {
                let unnamed = self.undone.iter().find(|((kind, name), it)| {
                    let is_labelled = model
                        .api
                        .get(*kind, name)
                        .is_some_and(|it| services::label(it) == Some("true"));
                    is_labelled
                        && calm.from <= it.at
                        && now - it.at > NAMED_WITHIN
                        && self.last_named.is_none()
                });
                return unnamed.map_or(Ok(()), |((_, name), _)| {
                    Err(("W5", format!("ebb does not say who has undone its change to {name}")))
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn on_git_ops(&mut self, calm: &Calm, now: Time, change: &Change) {
        let key = (change.kind, change.name.clone());
        let before = self.undone.remove(&key).filter(|it| calm.from <= it.at);
        if self.written.remove(&key).is_some_and(|at| now - at < FIRST_PAUSE / 2 && calm.from <= at)
        {
            self.undone
                .insert(key, Undone { at: now, rounds: before.map_or(1, |it| it.rounds + 1) });
        }
    }
}

fn is_contestable(change: &Change) -> bool {
    let adds_key = services::has_key(change.object())
        && !change.before.as_ref().is_some_and(services::has_key);
    (change.kind == Kind::Service && adds_key) || change.scaling().is_some_and(|(_, to)| to == 0)
}
