//! Stands in for openYuanrong's function manager, towards its frontend.
//!
//! The frontend writes events only while it knows no manager. So while one runs, ebb hears nothing
//! of the clients, and must leave their leases (*jobs*) alone.

mod events;
mod export;
mod import;
mod kills;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use events::{EVENTS, Event};
pub use export::Export;
use import::Import;
use kills::Kills;

use super::Leases;
use super::fence::WINDOW;
use super::record::Leader;
use super::table::{Live, State};
use crate::api::{Name, RequestId};
use crate::base::{Env, Timer};
use crate::etcd::{Bytes, Feed, Reply};
use crate::instances::Instances;
use crate::{Notice, Time};

const STATE_KEY: &str = "/faas/state/recover/faasmanager";
const PROBE_GAP: Duration = Duration::from_millis(50);
/// With the instances out of sight for longer, a manager may have come and gone.
const BLIND_MAX: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Frontend {
    /// Whether a manager runs, as last logged.
    manager: Option<bool>,
    /// When one may last have had the clients, on the lease clock.
    pub(super) yielded: Option<Time>,
    /// When the instances were last in sight, on the lease clock.
    sighted: Option<Time>,
    era: u64,
    pub(super) import: Import,
    feed: Option<Feed>,
    /// Events that stay in etcd until their id is free.
    waiting: BTreeMap<Name, Event>,
    retries: VecDeque<(Time, Name)>,
    /// The revisions of the events that are deleted with their lease's next write.
    applied: BTreeMap<Name, i64>,
    /// Events that have no effect, and are only deleted.
    litter: BTreeMap<Bytes, i64>,
    /// Jobs past their deadline, which wait for the views to move on from these confirmations.
    overdue: (Vec<Name>, [Option<Time>; 2]),
    pub(super) kills: Kills,
}

impl Frontend {
    pub(super) fn resume(leader: &Leader) -> Self {
        let (import, yielded) = (Import::new(leader.imported), leader.yielded_ms.map(Into::into));
        Self { import, yielded, ..Self::default() }
    }

    /// Gives back a reply that is not its own.
    pub(super) fn on_reply(&mut self, env: &mut Env, id: RequestId, reply: Reply) -> Option<Reply> {
        let reply = self.import.on_reply(env, id, reply)?;
        match &mut self.feed {
            Some(feed) => feed.on_reply(env, id, reply),
            None => Some(reply),
        }
    }

    pub(super) fn due(&self) -> Option<Time> {
        let retry = self.retries.front().map(|&(at, _)| at);
        [retry, self.kills.due(), self.import.due()].into_iter().flatten().min()
    }

    pub(super) fn close(mut self, env: &mut Env) {
        self.stand_aside(env);
        self.kills.close(env);
    }

    fn stand_aside(&mut self, env: &mut Env) {
        if let Some(feed) = self.feed.take() {
            feed.close(env);
        }
        self.import.abandon(env);
        self.waiting.clear();
    }

    fn note_manager(&mut self, env: &mut Env, runs: bool) {
        if self.manager.replace(runs) == Some(runs) {
            return;
        }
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

    fn turn_deaf(&mut self, env: &mut Env, clock: Time) {
        self.yielded = Some(clock);
        if self.manager.replace(true).is_none() {
            env.report(Notice::DoingWithout("openYuanrong's leases do not expire, since without --yuanrong-frontend ebb cannot hear their renewals".into()));
        }
    }

    fn confirmations(&self, instances: &Instances) -> [Option<Time>; 2] {
        [self.feed.as_ref().and_then(Feed::confirmed), instances.confirmed()]
    }
}

impl Leases {
    pub(super) fn serve_frontend(
        &mut self,
        env: &mut Env,
        instances: &Instances,
        releasing: &impl Fn(&str) -> bool,
    ) {
        let (serving, frontend) = (self.is_serving(env), &mut self.frontend);
        if let Some(runs) = instances.has_manager() {
            frontend.note_manager(env, runs);
        }
        let blind = self.clock - *frontend.sighted.get_or_insert(self.clock) > BLIND_MAX;
        if frontend.manager == Some(true) || blind {
            frontend.yielded = Some(self.clock);
        }
        if instances.is_watching() {
            frontend.sighted = Some(self.clock);
            // A manager that came and went has left its clients in its state.
            if std::mem::replace(&mut frontend.era, instances.era()) != instances.era() {
                frontend.stand_aside(env);
            }
        }
        if serving {
            frontend.kills.send(env);
        }
        if serving && frontend.manager == Some(false) && self.import_state(env, releasing) {
            let feed = || Feed::new(EVENTS.into(), Timer::LeaseEvents, PROBE_GAP);
            self.frontend.feed.get_or_insert_with(feed).work(env);
        }
        self.take_events(env, releasing);
        let confirmations = self.frontend.confirmations(instances);
        if self.frontend.overdue.1 != confirmations {
            for id in std::mem::replace(&mut self.frontend.overdue, (Vec::new(), confirmations)).0 {
                self.table.state(&id).map(|state| self.table.set(&id, state));
            }
        }
    }

    /// Whether the lease of the first review, which is past its deadline, may yet have been renewed
    /// out of ebb's sight. If so, its review is put off.
    pub(super) fn spares_job(
        &mut self,
        env: &mut Env,
        instances: &mut Instances,
        id: &Name,
        live: Live,
    ) -> bool {
        if !live.job {
            return false;
        } else if !self.config.yuanrong {
            self.frontend.turn_deaf(env, self.clock);
        }
        let respite =
            self.frontend.yielded.map(|yielded| yielded + live.term().max(self.config.term));
        if let Some(deadline) = respite.filter(|&respite| respite > self.clock) {
            self.table.drop_first_review();
            self.table.set(id, State::Live(Live { deadline, ..live }));
            return true;
        }
        let age_max = (self.clock - live.deadline).min(WINDOW);
        let caught_up = self.frontend.feed.as_mut().is_some_and(|feed| {
            let caught_up = feed.confirmed().is_some_and(|at| env.now - at <= age_max);
            if !caught_up {
                feed.confirm(env);
            }
            caught_up
        });
        if instances.ensure_fresh(env, Time::ZERO) && caught_up {
            return false;
        }
        self.table.drop_first_review();
        self.frontend.overdue.0.push(id.clone());
        true
    }

    /// The SDK is never told the term, and counts on the configured one.
    fn renew_job(&mut self, env: &mut Env, id: &Name, live: Live) {
        self.renew(
            env,
            id,
            Live { job: true, seconds: live.seconds.max(self.default_term()), ..live },
        );
    }

    /// Follows each durable write, and each key that is loaded.
    pub(super) fn kill_if_ended(&mut self, env: &Env, id: &Name) {
        if self.config.yuanrong
            && matches!(self.table.state(id), Some(State::Ended { killing: true, .. }))
        {
            self.frontend.kills.begin(env, id);
        }
    }

    pub(crate) fn on_killed(&mut self, env: &mut Env, request: RequestId, error: Option<String>) {
        let Some(id) = self.frontend.kills.on_reply(env, request, error) else { return };
        if let Some(State::Ended { forget_at, seconds, holdings, .. }) = self.table.state(&id) {
            self.table.set(&id, State::Ended { forget_at, seconds, killing: false, holdings });
            self.table.write_soon(&id);
        }
        if self.frontend.waiting.contains_key(&id) {
            self.frontend.retries.push_front((env.now, id));
        }
    }
}
