//! Checks the promises from the world's side: by what ebb is told, what it commands and what then
//! happens in the cluster. Nothing here reads the core's state.
//!
//! The [`Witness`] remembers. A promise is a function of what it remembers and of one [`Moment`].

mod answers;
mod case;
mod convergence;
mod deletion;
mod jobs;
mod leases;
mod pats;
mod replicas;
mod scaling;
mod witness;

use case::Case;
pub(crate) use case::is_container_function;
use ebb_core::Answer;
use ebb_core::api::Request;
use witness::{OpenCall, Witness};

use crate::fact::{Actor, Change, Fact, Stage};
use crate::world::Scene;

/// The error says what was seen.
type Verdict = Result<(), String>;
type Promise = fn(&Witness, &Scene, &Moment<'_>) -> Verdict;

const PROMISES: [(&str, Promise); 14] = [
    ("F1", scaling::never_early),
    ("F2", scaling::never_under_a_router),
    ("F3", scaling::never_late),
    ("F4", scaling::only_to_the_minimum),
    ("F5", scaling::wakes_at_once),
    ("F5", answers::once_and_in_time),
    ("F5", answers::truthfully),
    ("F6", deletion::only_on_a_direct_read),
    ("F6", deletion::only_what_is_ebbs_and_in_sight),
    ("F6", deletion::only_fissions_finalizer),
    ("F7", convergence::matches_the_functions),
    ("F7", convergence::falls_silent),
    ("F7", convergence::restarts_no_pod_needlessly),
    ("F8", answers::whatever_can_start_serves),
];

enum Moment<'a> {
    /// ebb sends a write.
    Writing(&'a Request, Option<&'a Case>),
    /// That write sets a replica count, at the Deployment's present version, so it can land.
    Scaling {
        case: &'a Case,
        from: u64,
        to: u64,
    },
    /// A write of ebb's takes effect.
    Landed(&'a Change, Actor, Option<&'a Case>),
    Answered(Option<&'a OpenCall>, &'a Answer),
    /// Time has passed.
    Tick,
    Stage(Stage),
}

#[derive(Default)]
pub(crate) struct Checker {
    witness: Witness,
    leases: leases::LeaseChecker,
    jobs: jobs::JobChecker,
    pats: pats::PatChecker,
    replicas: replicas::ReplicaChecker,
    /// The first promise that was broken, and how.
    pub(crate) broken: Option<(&'static str, String)>,
}

impl Checker {
    pub(crate) fn observe(&mut self, scene: &Scene, fact: &Fact<'_>) {
        if self.broken.is_some() {
            return;
        }
        let witness = &self.witness;
        // The rest speak of what one process has been told.
        let promises = PROMISES.iter().filter(|(name, _)| !scene.replicated || *name == "F7");
        let is_witnessed = !scene.replicated || replicas::is_common(fact);
        self.broken =
            witness.moments(scene, fact).into_iter().flatten().filter(|_| is_witnessed).find_map(
                |moment| {
                    promises.clone().find_map(|&(name, promise)| {
                        Some((name, promise(witness, scene, &moment).err()?))
                    })
                },
            );
        self.broken = self.broken.take().or_else(|| {
            let leases = self.leases.observe(witness, scene, fact);
            let jobs = leases.and_then(|()| self.jobs.observe(&mut self.leases, scene, fact));
            jobs.and_then(|()| self.pats.observe(scene, fact))
                .and_then(|()| self.replicas.observe(scene, fact))
                .err()
        });
        if is_witnessed {
            self.witness.note(scene, fact);
        }
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// The error names the promise too.
type Breach = Result<(), (&'static str, String)>;

fn promise(holds: bool, name: &'static str, otherwise: impl FnOnce() -> String) -> Breach {
    require(holds, otherwise).map_err(|seen| (name, seen))
}
