//! Checks the promises from the world's side: by what ebb is told, what it commands and what then
//! happens in the cluster. Nothing here reads the core's state.
//!
//! The [`History`] remembers. A promise is a function of what it remembers and of one [`Moment`].
//! The same functions judge a lone process and several replicas.

mod allowance;
mod answers;
mod calls;
mod case;
mod cases;
mod concurrency;
mod convergence;
mod deletion;
mod edits;
mod election;
mod environments;
mod history;
mod holdings;
mod jobs;
mod leases;
mod namespaces;
mod pats;
mod probes;
mod process;
mod process_view;
mod reports;
mod requests;
mod scaling;
mod services;
#[cfg(test)]
mod tests;
mod updates;
mod watch;

use calls::OpenCall;
use case::Case;
pub(crate) use case::is_container_function;
use ebb_core::api::Request;
use ebb_core::{Answer, Input};
use history::History;
use process::Process;

use crate::model::Model;
use crate::model::fact::{Change, Fact, Stage};

/// Time-outs that are longer than this are not waited out after the storm.
pub(crate) const PATIENCE_MAX: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// The error says what was seen.
type Verdict = Result<(), String>;
type Promise = fn(&History, &Model, &Moment<'_>) -> Verdict;

const PROMISES: [(&str, Promise); 21] = [
    ("F1", scaling::never_early),
    ("F1", scaling::never_under_a_follower),
    ("F1", scaling::hurries_only_drained_pods),
    ("F2", scaling::never_under_a_router),
    ("F3", scaling::never_late),
    ("F4", scaling::only_to_the_minimum),
    ("F5", scaling::wakes_at_once),
    ("F5", answers::once_and_in_time),
    ("F5", answers::truthfully),
    ("F5", answers::as_the_leader_says),
    ("F6", deletion::only_on_a_direct_read),
    ("F6", deletion::only_orphans_among_strangers),
    ("F6", deletion::only_what_is_ebbs_and_in_sight),
    ("F6", deletion::only_fissions_finalizer),
    ("F7", convergence::matches_the_functions),
    ("F7", convergence::falls_silent),
    ("F7", convergence::restarts_no_pod_needlessly),
    ("F8", answers::whatever_can_start_serves),
    ("F8", answers::each_function_gets_its_share),
    ("F9", updates::a_failed_update_is_no_outage),
    ("F9", updates::an_update_that_serves_is_kept),
];

enum Moment<'a> {
    /// ebb sends a write.
    Writing(&'a Process, &'a Request, Option<&'a Case>),
    /// That write sets a replica count, at the Deployment's present version, so it can land.
    Scaling {
        by: &'a Process,
        case: &'a Case,
        from: u64,
        to: u64,
    },
    /// A write of ebb's takes effect. It comes with the leader if that sent it, in its present term.
    Landed(Option<&'a Process>, &'a Change, Option<&'a Case>),
    Answered(&'a Process, Option<&'a OpenCall>, &'a Answer),
    /// Time has passed.
    Tick,
    Stage(Stage),
}

#[derive(Default)]
pub(crate) struct Checker {
    history: History,
    leases: leases::LeaseChecker,
    holdings: holdings::HoldingsChecker,
    jobs: jobs::JobChecker,
    pats: pats::PatChecker,
    election: election::ElectionChecker,
    services: services::ServiceChecker,
    environments: environments::EnvironmentChecker,
    /// These two are kept only in a world that scales on requests, or has a slow kubelet.
    calm: services::Calm,
    requests: requests::Requests,
    concurrency: concurrency::ConcurrencyChecker,
    namespaces: namespaces::NamespaceChecker,
    /// Nothing is checked in a run that is only for its figures.
    pub(crate) is_off: bool,
    /// The first promise that was broken, and how.
    pub(crate) broken: Option<(&'static str, String)>,
}

impl Checker {
    pub(crate) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        if self.is_off || self.broken.is_some() {
            return;
        }
        if model.config.follows.is_some()
            && let Err(breach) = self.namespaces.observe(&self.history, model, fact)
        {
            self.broken = Some(breach);
            return;
        }
        if model.config.leases.is_some()
            && let Err(breach) = self.holdings.observe(&self.history, &self.leases, model, fact)
        {
            self.broken = Some(breach);
            return;
        }
        // For the other promises, an input about those is only a sign that the process runs.
        let fact = match *fact {
            _ if !fact.is_for_leases_alone() => fact,
            Fact::Told(process, ..) => &Fact::Told(process, &Input::Timeout, None),
            _ => return self.broken = self.election.observe(&self.history, model, fact).err(),
        };
        let is_about_services = self.services.is_about(fact);
        if model.config.services.is_some()
            && let Err(breach) = self.services.observe(&self.history, model, fact)
        {
            self.broken = Some(breach);
            return;
        }
        if !model.environments.is_empty()
            && let Err(breach) = self.environments.observe(&self.history, model, fact)
        {
            self.broken = Some(breach);
            return;
        }
        if let Err(breach) = self.follow_requests(model, fact) {
            self.broken = Some(breach);
            return;
        }
        // For the other promises, an input about a managed Service is only a sign that the process runs.
        let fact = match *fact {
            Fact::Told(process, ..) if is_about_services => {
                &Fact::Told(process, &Input::Timeout, None)
            }
            _ if is_about_services => return,
            _ => fact,
        };
        let history = &self.history;
        let judge = |moment: Moment<'_>| {
            PROMISES.iter().try_for_each(|&(name, promise)| {
                promise(history, model, &moment).map_err(|seen| (name, seen))
            })
        };
        self.broken = (self.election.observe(history, model, fact))
            .and_then(|()| history.moments(model, fact).into_iter().flatten().try_for_each(judge))
            .and_then(|()| self.leases.observe(history, model, fact))
            .and_then(|()| self.jobs.observe(history, &mut self.leases, model, fact))
            .and_then(|()| self.pats.observe(history, model, fact))
            .err();
        self.history.note(model, fact);
    }

    fn follow_requests(&mut self, model: &Model, fact: &Fact<'_>) -> Breach {
        if model.ever_scaled.is_empty() && model.images.values().all(|it| it.probed_every.is_none())
        {
            return Ok(());
        }
        self.calm.observe(&self.history, model, fact);
        self.requests.observe(model, fact);
        probes::observe(model, &self.calm, &self.requests, fact)?;
        self.concurrency.observe(&self.history, model, (&self.calm, &self.requests), fact)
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
