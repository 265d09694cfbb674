//! The bridge between openYuanrong's frontend and ebb's leases.
//!
//! The frontend writes each renewal as an event in etcd, but only while it knows of no function
//! manager. So while openYuanrong's own manager runs, ebb hears nothing from the clients, and must
//! leave their leases alone.

mod events;
mod export;
mod import;
mod kills;

use std::time::Duration;

use events::Events;
pub use export::Export;
use import::Import;
use kills::Kills;

use super::instances::Instances;
use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Bytes, Reply};
use crate::leases::record::Checkpoint;
use crate::leases::{Bridge, BridgeEvent, Bridged, Expiry, Leases, WINDOW};
use crate::{Notice, Time};

/// The key in which openYuanrong's own manager keeps its clients.
const STATE_KEY: &str = "/faas/state/recover/faasmanager";
/// If the instances have not been watched for longer than this, a manager may have come and gone unseen.
const UNWATCHED_MAX: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Frontend {
    is_enabled: bool,
    default_term: Duration,
    /// Whether a manager runs, as that was last logged.
    manager_runs: Option<bool>,
    /// When a manager may last have had the clients, on the lease clock.
    yielded_at: Option<Time>,
    /// When the instances were last being watched, on the lease clock.
    watched_at: Option<Time>,
    /// The last value of [`Instances::manager_changes`].
    manager_changes: u64,
    import: Import,
    events: Events,
    kills: Kills,
    /// The jobs that are past their deadline, and that wait for a watch to catch up.
    overdue: Vec<Name>,
    /// How far the watches of events and of instances had caught up when those jobs were last judged.
    confirmed: [Option<Time>; 2],
}

impl Frontend {
    pub(super) fn new(is_enabled: bool, default_term: Duration) -> Self {
        Self { is_enabled, default_term, ..Self::default() }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Takes in what has happened to the leases.
    pub(crate) fn follow(&mut self, env: &mut Env, leases: &mut Leases) {
        while let Some(event) = leases.poll_bridge_event() {
            match event {
                BridgeEvent::TookOver(checkpoint) => {
                    self.reset(env);
                    self.import = Import::new(checkpoint.imported);
                    self.yielded_at = checkpoint.yielded_ms.map(Into::into);
                }
                BridgeEvent::SteppedDown => self.reset(env),
                BridgeEvent::Ending { lease, trace } => self.kills.expect(&lease, trace),
                BridgeEvent::EndStored(lease) => self.kills.begin(env, &lease),
            }
        }
    }

    pub(crate) fn on_killed(
        &mut self,
        env: &mut Env,
        leases: &mut Leases,
        request: RequestId,
        error: Option<String>,
    ) {
        if let Some(job) = self.kills.on_reply(env, request, error) {
            leases.confirm_release(&job);
            self.events.retry_now(env, job);
        }
    }

    /// This gives back a reply that is not its own.
    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        let reply = self.import.on_reply(env, id, reply)?;
        self.events.on_reply(env, id, reply)
    }

    pub(super) fn work(&mut self, env: &mut Env, instances: &Instances, leases: &mut Bridged<'_>) {
        if !self.is_enabled {
            return;
        }
        self.look_for_manager(env, instances, leases.clock());
        if leases.is_serving(env) {
            self.kills.send(env);
            // The manager's state is older than any event, so it is imported first.
            if self.manager_runs == Some(false) && self.import.work(env, leases) {
                self.events.watch(env);
            }
        }
        self.events.apply(env, leases);
        let confirmed = [self.events.confirmed(), instances.confirmed()];
        if std::mem::replace(&mut self.confirmed, confirmed) != confirmed {
            self.overdue.drain(..).for_each(|job| leases.review_again(&job));
        }
    }

    pub(super) fn set_timer(&self, env: &mut Env) {
        let due = [self.events.next_retry(), self.kills.due(), self.import.due()]
            .into_iter()
            .flatten()
            .min();
        env.timers.set(Timer::Frontend, due.filter(|&at| at > env.now));
    }

    pub(super) fn bridge<'a>(&'a mut self, instances: &'a mut Instances) -> impl Bridge {
        FrontendBridge { frontend: self, instances }
    }

    /// Forgets all that belongs to one period as the leader.
    pub(super) fn reset(&mut self, env: &mut Env) {
        self.stand_aside(env);
        std::mem::replace(self, Self::new(self.is_enabled, self.default_term)).kills.close(env);
        env.timers.set(Timer::Frontend, None);
    }

    fn stand_aside(&mut self, env: &mut Env) {
        self.events.stop(env);
        self.import.abandon(env);
    }

    fn look_for_manager(&mut self, env: &mut Env, instances: &Instances, clock: Time) {
        if let Some(runs) = instances.has_manager()
            && self.manager_runs.replace(runs) != Some(runs)
        {
            if runs {
                self.stand_aside(env);
                env.report(Notice::DoingWithout(
                    "openYuanrong's own faasmanager is running, so the frontend's renewals go there; until it stops, ebb imports, consumes and expires none of its leases".into(),
                ));
            } else {
                env.report(Notice::Leases(
                    "no faasmanager is running, so ebb serves openYuanrong's leases".into(),
                ));
            }
        }
        let unwatched_for = clock - *self.watched_at.get_or_insert(clock);
        if self.manager_runs == Some(true) || unwatched_for > UNWATCHED_MAX {
            self.yielded_at = Some(clock);
        }
        if instances.is_watching() {
            self.watched_at = Some(clock);
            // A manager that came and went has left its clients in its state, which must be read again.
            if std::mem::replace(&mut self.manager_changes, instances.manager_changes())
                != instances.manager_changes()
            {
                self.stand_aside(env);
            }
        }
    }
}

struct FrontendBridge<'a> {
    frontend: &'a mut Frontend,
    instances: &'a mut Instances,
}

impl Bridge for FrontendBridge<'_> {
    /// A job expires only if ebb is sure that it would have heard a renewal.
    fn judge_expiry(
        &mut self,
        env: &mut Env,
        id: &Name,
        clock: Time,
        deadline: Time,
        term: Duration,
    ) -> Expiry {
        let frontend = &mut *self.frontend;
        if !frontend.is_enabled {
            frontend.yielded_at = Some(clock);
            if frontend.manager_runs.replace(true).is_none() {
                env.report(Notice::DoingWithout("openYuanrong's leases do not expire, since without --yuanrong-frontend ebb cannot hear their renewals".into()));
            }
        }
        let one_term_after_yielding =
            frontend.yielded_at.map(|at| at + term.max(frontend.default_term));
        if let Some(extended) = one_term_after_yielding.filter(|&extended| extended > clock) {
            return Expiry::ExtendedTo(extended);
        }
        let has_all_events =
            frontend.events.ensure_confirmed_within(env, (clock - deadline).min(WINDOW));
        if self.instances.ensure_fresh(env, Time::ZERO) && has_all_events {
            return Expiry::Expires;
        }
        frontend.overdue.push(id.clone());
        Expiry::Undecided
    }

    fn take_key_consumed_by(&mut self, id: &Name) -> Option<(Bytes, i64)> {
        self.frontend.events.take_applied(id)
    }

    fn take_key_to_discard(&mut self) -> Option<(Bytes, i64)> {
        self.frontend.events.take_malformed()
    }

    fn has_keys_to_discard(&self) -> bool {
        self.frontend.events.has_malformed()
    }

    fn checkpoint(&mut self, writes_begun: usize) -> Checkpoint {
        Checkpoint {
            imported: self.frontend.import.imported_revision(writes_begun),
            yielded_ms: self.frontend.yielded_at.map(Into::into),
        }
    }
}
