//! Puts facts of leases, jobs and Pats into words.

use std::collections::BTreeMap;

use ebb_core::api::{Kind, Name, Request, Verb};
use ebb_core::etcd::Bytes;
use ebb_core::{Answer, Command, Notice, Reason};

use crate::model::fact::{Actor, Change, Fact, PatState, Writer, handed_out, lease_writes};

/// Past so many, ids are left out, so that the lines merge.
const CROWD: usize = 3;

#[derive(Default)]
pub(super) struct LeaseNarrator {
    last_writer: Option<Writer>,
    /// Whether each stored lease is live.
    stored: BTreeMap<String, bool>,
    /// The lease of the last refusal, whose repeats are not told.
    refused: Option<Name>,
}

impl LeaseNarrator {
    pub(super) fn tell(&mut self, fact: &Fact<'_>) -> Option<String> {
        match *fact {
            Fact::Committed(writer, writes) | Fact::Stored(writer, writes) => {
                self.describe_commit(writer, writes)
            }
            Fact::LeaseAnswered { lease, answer: Some((_, Answer::Failed(cause))), .. }
                if cause.reason != Reason::Unavailable =>
            {
                let repeat = self.refused.replace(lease.clone()).as_ref() == Some(lease);
                (!repeat).then(|| format!("a client is told {cause}"))
            }
            Fact::Resigned => {
                Some(format!("{} lets go of the leases", who(self.last_writer.take()?)))
            }
            Fact::Restored([]) => Some("etcd comes back empty".into()),
            Fact::Restored(keys) => {
                let states =
                    lease_writes(keys).map(|(id, it)| (id.to_owned(), it["state"] == "live"));
                self.stored = states.collect();
                Some("etcd is restored from the backup".into())
            }
            Fact::ManagerRuns(false) => Some("openYuanrong's manager stops".into()),
            Fact::Kill { accepted: true, .. } if self.stored.len() > CROWD => {
                Some("the frontend kills a job".into())
            }
            Fact::Kill { job, accepted: true } => Some(format!("the frontend kills job {job}")),
            Fact::Instance { number, pods: [] } => Some(format!("instance {number} exits")),
            Fact::Instance { number, pods } => {
                Some(format!("instance {number} uses {}", pods.join(", ")))
            }
            Fact::Changed(change, by) if change.kind == Kind::Pat => describe_pat(change, by),
            Fact::Commanded(_, command) => describe_command(command),
            _ => None,
        }
    }

    fn describe_commit(
        &mut self,
        writer: Writer,
        writes: &[(Bytes, Option<Bytes>)],
    ) -> Option<String> {
        let who = who(writer);
        if self.last_writer.replace(writer) != Some(writer) {
            return Some(format!("{who} takes the leases"));
        }
        let news: Vec<_> = lease_writes(writes)
            .filter_map(|(id, record)| {
                let live = record["state"].as_str()? == "live";
                let what = if live { "" } else { "the end of " };
                (self.stored.insert(id.to_owned(), live) != Some(live)).then_some((what, id))
            })
            .collect();
        let (first, _) = news.first()?;
        if news.len().max(self.stored.values().filter(|&&live| live).count()) > CROWD {
            return Some(format!("{who} stores {first}a lease"));
        }
        let named: Vec<_> = news.iter().map(|(what, id)| format!("{what}lease {id}")).collect();
        Some(format!("{who} stores {}", named.join(", ")))
    }
}

fn who(writer: Writer) -> &'static str {
    if matches!(writer, Writer::Rival(_)) { "the rival" } else { "ebb" }
}

fn describe_command(command: &Command) -> Option<String> {
    match command {
        Command::Report(
            notice @ (Notice::Released { .. }
            | Notice::Unreleased { .. }
            | Notice::UnknownHolder { .. }),
        ) => Some(format!("ebb logs: {notice}")),
        Command::Report(Notice::KeptAsleep { function, lease }) => {
            Some(format!("ebb puts {} to sleep for lease {lease}", function.name))
        }
        Command::Request { request: Request { verb: Verb::Create { object }, .. }, .. }
            if object["reason"] == "LeaseEnding" =>
        {
            Some(format!(
                "ebb warns {}: {}",
                object["involvedObject"]["name"].as_str()?,
                object["message"].as_str()?
            ))
        }
        Command::Report(Notice::MalformedEvent(text)) => Some(format!("ebb logs: {text}")),
        Command::Report(Notice::Leases(text) | Notice::DoingWithout(text)) => {
            text.contains("faasmanager").then(|| format!("ebb logs: {text}"))
        }
        Command::Answer { answer: Answer::PatPods(reply), .. } => {
            Some(format!("ebb hands out {}", handed_out(reply).join(", ")))
        }
        Command::Answer { answer: Answer::Failed(cause), .. } => {
            let is_pats = ["requestData", "pat cr", "query pat"]
                .iter()
                .any(|it| cause.message.starts_with(it));
            is_pats.then(|| format!("the scheduler is told {}", cause.message))
        }
        _ => None,
    }
}

fn describe_pat(change: &Change, by: Actor) -> Option<String> {
    let name = &change.name.name;
    let [before, after] = [&change.before, &change.after].map(|pat| pat.as_ref().map(PatState::of));
    let who = if by == Actor::DeadEbb { "the dead ebb's late write" } else { "ebb" };
    Some(match (by, before, after) {
        (Actor::User, ..) => return None,
        (_, _, None) => format!("{who} deletes {name}"),
        (_, None, _) => format!("{who} creates {name}"),
        (Actor::Cluster, _, Some(after)) if after.is_empty() => format!("{name} is empty"),
        (Actor::Cluster, Some(before), Some(after)) if before.active == after.active => {
            return None;
        }
        (Actor::Cluster, _, Some(after)) => {
            format!("{name} has [{}] Active", after.active.join(", "))
        }
        (_, Some(before), Some(after))
            if (before.required, &before.marked) == (after.required, &after.marked) =>
        {
            format!("{who} fences {name}")
        }
        (_, _, Some(after)) => format!(
            "{who} sets {name} to {} with [{}] idle",
            after.required,
            after.marked.join(", ")
        ),
    })
}
