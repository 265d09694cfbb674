//! Joins the parts of the core. [`Core::handle`] gives an input to the part that it concerns, fires
//! the timers that are due, and then lets each part do the work that follows. One such round is
//! called a *turn*.

mod calls;
mod leadership;
mod leases;
mod namespaces;
mod policy;
mod shutdown;

use std::collections::BTreeSet;
use std::time::Duration;

use shutdown::Stage;

use crate::api::{Kind, Name, Request};
use crate::base::{Env, Timer};
use crate::concurrency::Concurrency;
use crate::context::Context;
use crate::election::{Followers, Replica, Role};
use crate::groups::Groups;
use crate::holdings::{Holdings, Warnings};
use crate::kube::{Event, Kube};
use crate::leases::Leases;
use crate::namespaces::Namespaces;
use crate::policy::Defaults;
use crate::prober::Prober;
use crate::sources::fission::{self, Functions};
use crate::sources::service::Services;
use crate::yuanrong::Yuanrong;
use crate::{Command, Config, Input, Notice, Time};

/// One turn fires no more timers than this, so that a great many of them hold up no caller.
const TIMERS_PER_TURN_MAX: usize = 128;

/// A timer that is this late shows that the process was frozen. Inputs may then be waiting unread.
const FROZEN_AFTER: Duration = Duration::from_millis(500);

/// ebb's state machine.
pub struct Core {
    cx: Context,
    functions: Functions,
    services: Services,
    /// This is `None` if leases are off, and on a follower.
    leases: Option<Leases>,
    holdings: Holdings,
    warnings: Warnings,
    /// The leases that have ended and keep their objects, and whose workloads this leader has put to sleep.
    kept_asleep: BTreeSet<Name>,
    yuanrong: Yuanrong,
    /// This is `None` if there is only one replica.
    replica: Option<Replica>,
    /// When this replica last began or ceased to lead.
    role_since: Time,
    stage: Stage,
}

impl Core {
    /// Starts up. There are commands to poll at once.
    pub fn new(now: Time, config: Config) -> Self {
        let mut env = Env::new(now, config.seed);
        let yuanrong = Yuanrong::new(config.leases.as_ref());
        let election =
            config.replica.as_ref().map(|it| (Kind::Lease, Some(it.lease.namespace.clone())));
        let lease_store = config.leases.as_ref().and_then(|it| it.in_kubernetes.as_ref());
        let lease_store = lease_store.map(|name| (Kind::LeaseFence, Some(name.namespace.clone())));
        let mut kube = Kube::new(&config);
        for (kind, namespace) in fission::watches(&config)
            .into_iter()
            .chain(yuanrong.watch())
            .chain(election)
            .chain(lease_store)
        {
            kube.watch(&mut env, kind, namespace);
        }
        let services = Services::new(&mut env, &mut kube, config.services.as_ref());
        let defaults = Defaults::new(&mut env, &mut kube, &config);
        let namespaces = Namespaces::new(&mut env, &mut kube, &config);
        let replica = config.replica.as_ref().map(|config| Replica::new(&mut env, config));
        let (role, leases) = match replica {
            Some(_) => (Role::Joining, None),
            None => (
                Role::Standalone,
                config.leases.clone().map(|config| Leases::new(&mut env, config, 0)),
            ),
        };
        let mut cx = Context {
            config,
            env,
            kube,
            leases_known_until: Time::ZERO,
            role,
            cut_off: false,
            followers: Followers::default(),
            defaults,
            groups: Groups::default(),
            namespaces,
            concurrency: Concurrency::default(),
            prober: Prober::default(),
        };
        let mut core = Self {
            holdings: Holdings::new(&mut cx),
            warnings: Warnings::default(),
            kept_asleep: BTreeSet::new(),
            cx,
            functions: Functions::new(now),
            services,
            leases,
            yuanrong,
            replica,
            role_since: now,
            stage: Stage::Starting,
        };
        core.work_on_leases();
        core
    }

    /// Handles one input. A `now` that is earlier than the last does not move the clock back.
    pub fn handle(&mut self, now: Time, mut input: Input) {
        self.screen(&mut input);
        self.advance_clock(now);
        self.update_role();
        self.take(input);
        self.fire_timers();
        self.update_role();
        self.work_on_leases();
        self.work_on_relayed_calls();
        self.work_on_pats();
        self.work_on_workloads();
        self.holdings.send_requests(&mut self.cx);
        self.warnings.send_requests(&mut self.cx);
        // That work may have answered the last caller, and the leases can then be handed over.
        if self.is_leaving() {
            self.work_on_leases();
        }
        self.work_as_replica();
        self.exit_if_handed_over();
    }

    /// The next thing to do. Commands queue up until they are polled.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.cx.env.outbox.pop_front()
    }

    /// When to send [`Input::Timeout`], which may be now. Any input can change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.cx.env.timers.next()
    }

    /// When this replica's leadership may lapse. The runtime must drop any write that is still unsent
    /// at that time, except for those of a [`Kind::Lease`].
    pub fn writes_expire_at(&self) -> Option<Time> {
        self.replica.as_ref().map(Replica::leads_until)
    }

    /// The time after which this request must not leave, if [`Self::writes_expire_at`] applies to it.
    pub fn expiry_of(&self, request: &Request) -> Option<Time> {
        if request.is_write() && request.kind != Kind::Lease {
            self.writes_expire_at()
        } else {
            None
        }
    }

    fn advance_clock(&mut self, now: Time) {
        let cx = &mut self.cx;
        let since_last_input = now - cx.env.now;
        cx.env.now = cx.env.now.max(now);
        let late = cx.env.timers.next().map(|deadline| cx.env.now - deadline).unwrap_or_default();
        if late.min(since_last_input) > FROZEN_AFTER {
            cx.env.report(Notice::Frozen { lasted: late.min(since_last_input) });
        }
        let was_frozen = late > FROZEN_AFTER;
        if was_frozen {
            cx.kube.on_freeze(&mut cx.env);
            cx.followers.doubt(cx.env.now);
            self.services.on_freeze(&mut cx.env);
            if let Some(replica) = &mut self.replica {
                replica.on_freeze(cx.env.now);
            }
        }
        if let Some(leases) = &mut self.leases {
            leases.advance_clock(cx.env.now, was_frozen);
        }
    }

    fn take(&mut self, input: Input) {
        let Self { cx, functions, services, leases, yuanrong, replica, .. } = self;
        match input {
            Input::Timeout => {}
            Input::WallClock(unix_seconds) => self.set_wall_clock(unix_seconds),
            Input::Response { request, response } => {
                cx.kube.on_response(&mut cx.env, request, response);
                self.deliver_events();
            }
            Input::Call { id, call } => self.on_call(id, call),
            Input::Relayed { request, answer } => self.on_leader_answer(request, answer),
            Input::Etcd { request, reply } => {
                if let Some(reply) = yuanrong.on_etcd_reply(&mut cx.env, request, reply)
                    && let Some(leases) = leases
                {
                    leases.on_store_reply(&mut cx.env, request, reply);
                    yuanrong.frontend.follow(&mut cx.env, leases);
                }
            }
            Input::Killed { request, error } => {
                if let Some(leases) = leases {
                    yuanrong.frontend.on_killed(&mut cx.env, leases, request, error);
                }
            }
            Input::HangUp(id) => {
                functions.hang_up(cx, id);
                services.hang_up(cx, id);
                yuanrong.pats.iter_mut().for_each(|pats| pats.hang_up(cx, id));
                replica.iter_mut().for_each(|replica| replica.relay.hang_up(&mut cx.env, id));
                leases.iter_mut().for_each(|leases| _ = leases.hang_up(&mut cx.env, id));
            }
            Input::Connected(id) => {
                functions.on_connected(id);
                services.on_connected(id);
            }
            Input::Silent(id) => services.on_silence(cx, id),
            Input::Listening { port, error } => services.on_listening(cx, port, error),
            Input::Dialled { request, outcome } => functions.on_dialled(cx, request, outcome),
            Input::Probed { request, passed } => {
                if let Some(workload) = cx.prober.on_probed(request, passed) {
                    functions.reconsider(&workload);
                    services.reconsider(&workload);
                }
            }
            Input::Overloaded => match (leases, replica) {
                (Some(leases), _) => leases.on_overload(cx.env.now),
                // A follower has no leases, so it tells the leader in its next report.
                (None, Some(replica)) => replica.overloaded = true,
                (None, None) => {}
            },
            Input::Shutdown => self.begin_shutdown(),
        }
    }

    fn work_on_pats(&mut self) {
        if self.stage != Stage::Exited {
            let leads =
                self.cx.role.writes() && self.leases.as_ref().is_some_and(Leases::is_leading);
            self.yuanrong.work_on_pats(&mut self.cx, leads);
        }
    }

    /// A namespace that has left is let go before anything is decided on the events that say so.
    fn deliver_events(&mut self) {
        self.deliver_queued_events();
        while self.follow_namespaces() {
            self.deliver_queued_events();
        }
    }

    fn deliver_queued_events(&mut self) {
        while let Some(event) = self.cx.kube.poll_event() {
            let cx = &mut self.cx;
            if let Some(namespace) =
                cx.namespaces.on_event(&mut cx.env, &cx.kube, &cx.config, &event)
            {
                self.services.on_claim_change(&namespace);
                cx.groups.on_freshness_changed(Some(&namespace));
            }
            let may_be_ready =
                self.stage == Stage::Starting && matches!(event, Event::FreshnessChanged(_));
            self.on_policy_event(&event);
            self.services.on_event(&mut self.cx, &event);
            if may_be_ready && self.readiness_of_sources().is_ok() {
                self.stage = Stage::Serving;
                self.cx.env.report(Notice::Ready);
            }
            if let Some(pats) = &mut self.yuanrong.pats {
                pats.on_event(&mut self.cx, &event);
            }
            if let Some(replica) = &mut self.replica {
                replica.on_event(&mut self.cx.env, &event);
            }
            if let Some(leases) = &mut self.leases {
                leases.on_kubernetes_event(&mut self.cx.env, &event);
            }
            self.holdings.on_event(&mut self.cx, &event);
            self.functions.on_event(&mut self.cx, &event);
            while let Some((name, asked)) = self.functions.poll_named_service() {
                self.services.on_named_service(name, asked);
            }
        }
    }

    fn fire_timers(&mut self) {
        for _ in 0..TIMERS_PER_TURN_MAX {
            let cx = &mut self.cx;
            let Some(timer) = cx.env.timers.pop_due(cx.env.now) else { return };
            match timer {
                Timer::VersionCheck
                | Timer::Reflector(_)
                | Timer::Problems
                | Timer::Discovery
                | Timer::CatchUpAfterFreeze => {
                    cx.kube.on_timer(&mut cx.env, timer);
                    self.deliver_events();
                }
                Timer::Request(_) => {
                    self.functions.on_timer(cx, timer);
                    self.services.on_timer(cx, timer);
                }
                Timer::Service(_)
                | Timer::ServiceWorkload(_)
                | Timer::ServicePort(_)
                | Timer::ServicePauses
                | Timer::ServiceRelays => self.services.on_timer(cx, timer),
                Timer::Workload(_)
                | Timer::Caller(_)
                | Timer::Pauses
                | Timer::Finalizers
                | Timer::PodEvents => self.functions.on_timer(cx, timer),
                Timer::Pat(_) | Timer::PatCaller(_) => {
                    self.yuanrong.pats.iter_mut().for_each(|pats| pats.on_timer(cx, timer))
                }
                Timer::LeaseCaller(id) => {
                    self.leases.iter_mut().for_each(|leases| leases.time_out(&mut cx.env, id))
                }
                Timer::Relay(id) => {
                    self.replica.iter_mut().for_each(|replica| replica.relay.on_timer(id))
                }
                Timer::Namespaces => cx.namespaces.on_timer(cx.env.now),
                Timer::Drain => self.exit(),
                // These only cause a turn, and every turn ends with the work that they stand for.
                Timer::Budget
                | Timer::ServiceBudget
                | Timer::ServiceDrain
                | Timer::PatBudget
                | Timer::Leases
                | Timer::Holdings
                | Timer::LeaseWarnings
                | Timer::Frontend
                | Timer::LeaseEvents
                | Timer::Instances
                | Timer::Election
                | Timer::Linger
                | Timer::Report => {}
            }
        }
    }
}
