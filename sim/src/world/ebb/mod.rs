//! ebb's own processes. Each runs the real core, and stands in for the runtime around it.

pub(super) mod callers;
pub(super) mod process;
pub(super) mod replicas;
pub(super) mod rival;

pub(crate) use callers::Caller;
use ebb_core::Command;
pub(super) use process::Process;
pub(crate) use replicas::Replicas;
pub(super) use rival::Rival;

use super::yuanrong::frontend;
use super::{Context, etcd};
use crate::model::fact::Writer;

/// Performs the commands that a replica and the rival can both give.
fn perform_for_leases(cx: &mut Context<'_>, by: Writer, command: Command) {
    match command {
        Command::Etcd { id, request } => etcd::send(cx, by, id, request),
        Command::EndWatch(id) => cx.after(std::time::Duration::ZERO, etcd::Event::EndWatch(by, id)),
        Command::Kill { id, job, timeout, .. } => frontend::kill(cx, by, id, &job, timeout),
        _ => {}
    }
}
