mod calls;
mod leadership;

use std::time::Duration;

use crate::api::Kind;
use crate::base::{Env, Timer};
use crate::cluster::{Cluster, Event};
use crate::context::Context;
use crate::functions::Functions;
use crate::instances::Instances;
use crate::leases::Leases;
use crate::pats::Pats;
use crate::replicas::{Duty, Peers, Replica};
use crate::{Cause, Command, Config, Input, Notice, Reason, Time};

/// Timers fired by one [`Core::handle`], so that a mass of them holds up no caller.
const TIMERS_PER_TURN_MAX: usize = 128;

/// A timer this late means that the process stood still. Taps and events may then be waiting unread.
const FROZEN_AFTER: Duration = Duration::from_millis(500);

/// A replica that is stopping serves for at least this long, while its clients move to another.
const LINGER: Duration = Duration::from_secs(2);

/// ebb's state machine.
pub struct Core {
    cx: Context,
    functions: Functions,
    /// Only a process that writes has them.
    leases: Option<Leases>,
    instances: Instances,
    pats: Option<Pats>,
    replica: Option<Replica>,
    /// When it last began or ceased to lead.
    duty_since: Time,
    stage: Stage,
    lingers_until: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Starting,
    Serving,
    Draining,
    Exited,
}

impl Core {
    /// Starts up. There are commands to poll at once.
    pub fn new(now: Time, config: Config) -> Self {
        let mut env = Env::new(now, config.seed);
        let pats = config.leases.as_ref().is_some_and(|leases| leases.pats).then(Pats::default);
        let watched =
            Functions::watched(&config).into_iter().chain(pats.as_ref().map(|_| (Kind::Pat, None)));
        let election =
            config.replica.as_ref().map(|it| (Kind::Lease, Some(it.lease.namespace.clone())));
        let cluster = Cluster::new(&mut env, &config, watched.chain(election));
        let replica = config.replica.as_ref().map(|config| Replica::new(&mut env, config));
        let duty = if replica.is_some() { Duty::Joining } else { Duty::Alone };
        let instances = Instances::new(config.leases.clone().unwrap_or_default().az_prefix);
        let leases = config
            .leases
            .clone()
            .filter(|_| duty.writes())
            .map(|config| Leases::new(&mut env, config, 0));
        let cx = Context {
            config,
            env,
            cluster,
            leases_known_until: Time::ZERO,
            duty,
            cut_off: false,
            peers: Peers::default(),
        };
        let mut core = Self {
            cx,
            functions: Functions::new(now),
            leases,
            instances,
            pats,
            replica,
            duty_since: now,
            stage: Stage::Starting,
            lingers_until: now,
        };
        core.work_on_leases();
        core
    }

    /// Takes one input. A `now` earlier than the last does not move the clock back.
    pub fn handle(&mut self, now: Time, input: Input) {
        let cx = &mut self.cx;
        let since_last_input = now - cx.env.now;
        cx.env.now = cx.env.now.max(now);
        let late = cx.env.timers.next().map(|deadline| cx.env.now - deadline).unwrap_or_default();
        let frozen = late > FROZEN_AFTER;
        if late.min(since_last_input) > FROZEN_AFTER {
            cx.env.report(Notice::Frozen { lasted: late.min(since_last_input) });
        }
        if frozen {
            cx.cluster.on_freeze(&mut cx.env);
            cx.peers.doubt(cx.env.now);
            self.replica.iter_mut().for_each(|replica| replica.on_freeze(cx.env.now));
        }
        self.leases.iter_mut().for_each(|leases| leases.advance(cx.env.now, frozen));
        self.settle_duty();
        self.take(input);
        self.fire_timers();
        self.settle_duty();
        self.work_on_leases();
        self.work_on_relays();
        self.work_on_pats();
        self.functions.work(&mut self.cx);
        // That work may have answered the last caller.
        if self.is_leaving() {
            self.work_on_leases();
        }
        self.work_as_replica();
        let handed_over = self.leases.as_ref().is_none_or(Leases::has_left)
            && self.replica.as_ref().is_none_or(Replica::has_left);
        if self.is_leaving() && handed_over {
            self.exit();
        }
    }

    fn take(&mut self, input: Input) {
        let cx = &mut self.cx;
        match input {
            Input::Relayed { request, answer } => self.on_relayed(request, answer),
            Input::Timeout => {}
            Input::WallClock(unix_seconds) => cx.env.set_wall_clock(unix_seconds),
            Input::Response { request, response } => {
                cx.cluster.on_response(&mut cx.env, request, response);
                self.deliver_events();
            }
            Input::Call { id, call } => self.route(id, call),
            Input::Etcd { request, reply } => {
                let reply = self.instances.on_reply(&mut cx.env, request, reply);
                if let Some((leases, reply)) = self.leases.as_mut().zip(reply) {
                    leases.on_reply(&mut cx.env, request, reply);
                }
            }
            Input::Killed { request, error } => {
                if let Some(leases) = &mut self.leases {
                    leases.on_killed(&mut cx.env, request, error);
                }
            }
            Input::HangUp(id) => {
                self.functions.hang_up(cx, id);
                self.functions.end_visit(cx, id);
                self.replica.iter_mut().for_each(|replica| replica.relay.hang_up(&mut cx.env, id));
                self.pats.iter_mut().for_each(|pats| pats.hang_up(cx, id));
                self.leases.iter_mut().for_each(|leases| _ = leases.hang_up(&mut cx.env, id));
            }
            Input::Connected(id) => self.functions.on_connected(id),
            Input::Dialled { request, outcome } => self.functions.on_dialled(cx, request, outcome),
            Input::Overloaded => self.on_overload(),
            Input::Shutdown if matches!(self.stage, Stage::Draining | Stage::Exited) => {}
            Input::Shutdown => {
                self.stage = Stage::Draining;
                self.functions.drain();
                if self.replica.is_some() {
                    self.lingers_until = cx.env.now + LINGER;
                    cx.env.timers.set(Timer::Linger, Some(self.lingers_until));
                }
                cx.env.timers.set(Timer::Drain, Some(cx.env.now + cx.config.drain_timeout));
            }
        }
    }

    /// A follower has no leases of its own, and tells the leader.
    fn on_overload(&mut self) {
        match (&mut self.leases, &mut self.replica) {
            (Some(leases), _) => leases.on_overload(self.cx.env.now),
            (None, Some(replica)) => replica.overloaded = true,
            (None, None) => {}
        }
    }

    /// The next thing to do. Commands queue up until they are polled.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.cx.env.outbox.pop_front()
    }

    /// When to send [`Input::Timeout`], which may be now. Any input can change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.cx.env.timers.next()
    }

    /// A write that has not left by then must be dropped, since another replica may lead soon after.
    /// That does not hold for writes of a [`Kind::Lease`].
    pub fn writes_expire_at(&self) -> Option<Time> {
        self.replica.as_ref().map(Replica::leads_until)
    }

    fn is_leaving(&self) -> bool {
        self.stage == Stage::Draining
            && self.cx.env.now >= self.lingers_until
            && self.functions.is_drained()
            && self.pats.as_ref().is_none_or(Pats::is_drained)
            && self.replica.as_ref().is_none_or(|replica| replica.relay.is_empty())
    }

    /// Joins the two halves: leases learn what is still held, and Functions how their leases stand.
    fn work_on_leases(&mut self) {
        let leaving = self.is_leaving() || !self.cx.duty.writes();
        let Self { cx, functions, leases, instances, stage, .. } = self;
        let Some(leases) = leases.as_mut().filter(|_| *stage != Stage::Exited) else {
            while functions.poll_named_lease().is_some() {}
            return;
        };
        let for_yuanrong = cx.config.leases.as_ref().is_some_and(|it| it.yuanrong || it.pats);
        let serving = cx.env.now < leases.serving_until();
        instances.follow(&mut cx.env, for_yuanrong && leases.is_leading(), serving);
        leases
            .work(&mut cx.env, instances, leaving, |lease| functions.may_name(&cx.cluster, lease));
        let until = std::mem::replace(&mut cx.leases_known_until, leases.serving_until());
        let lapsed =
            until != cx.leases_known_until && until.min(cx.leases_known_until) <= cx.env.now;
        if leases.poll_all_changed() || lapsed {
            functions.reconsider_leases();
        }
        while let Some(lease) = leases.poll_changed().or_else(|| functions.poll_named_lease()) {
            leases.note_holdings(&lease, functions.names(&lease));
            functions.set_standing(cx, &lease, leases.standing(&lease));
        }
    }

    fn work_on_pats(&mut self) {
        let leading = self.cx.duty.writes() && self.leases.as_ref().is_some_and(Leases::is_leading);
        match self.pats.as_mut().filter(|_| self.stage != Stage::Exited) {
            Some(pats) => pats.work(&mut self.cx, &mut self.instances, leading),
            None => while self.instances.poll_changed_pod().is_some() {},
        }
    }

    fn deliver_events(&mut self) {
        while let Some(event) = self.cx.cluster.poll_event() {
            let starting = self.stage == Stage::Starting && matches!(event, Event::SightChanged);
            if starting && Functions::readiness(&self.cx).is_ok() {
                self.stage = Stage::Serving;
                self.cx.env.report(Notice::Ready);
            }
            match (&mut self.pats, &event) {
                (Some(pats), Event::Changed(Kind::Pat, pat)) => {
                    pats.observe(&self.cx, &pat.name(), Some(pat))
                }
                (Some(pats), Event::Gone(Kind::Pat, name)) => pats.observe(&self.cx, name, None),
                (Some(pats), Event::Finished(id, outcome)) => {
                    pats.on_outcome(&mut self.cx, *id, outcome)
                }
                _ => {}
            }
            self.replica.iter_mut().for_each(|replica| replica.on_event(&mut self.cx.env, &event));
            self.functions.on_event(&mut self.cx, event);
        }
    }

    fn fire_timers(&mut self) {
        for _ in 0..TIMERS_PER_TURN_MAX {
            let cx = &mut self.cx;
            match cx.env.timers.pop_due(cx.env.now) {
                None => return,
                Some(
                    timer @ (Timer::Handshake | Timer::Feed(_) | Timer::Problems | Timer::Thaw),
                ) => {
                    cx.cluster.on_timer(&mut cx.env, timer);
                    self.deliver_events();
                }
                Some(Timer::Workload(key)) => self.functions.mark(key),
                Some(Timer::Caller(id)) => self.functions.time_out(cx, id),
                Some(Timer::Visit(id)) => self.functions.time_out_visit(cx, id),
                Some(Timer::LeaseCaller(id)) => {
                    self.leases.iter_mut().for_each(|leases| leases.time_out(&mut cx.env, id))
                }
                Some(Timer::Relay(id)) => {
                    self.replica.iter_mut().for_each(|replica| replica.relay.mark(id))
                }
                Some(Timer::Finalizers) => self.functions.queue_releases(cx),
                Some(Timer::PodEvents) => self.functions.queue_pod_events(cx),
                Some(Timer::Closings) => self.functions.recheck_closings(cx),
                Some(Timer::Pat(key)) => self.pats.iter_mut().for_each(|pats| pats.mark(key)),
                Some(Timer::PatCaller(id)) => {
                    self.pats.iter_mut().for_each(|pats| pats.time_out(cx, id))
                }
                // Each turn ends with the work that these stand for.
                Some(
                    Timer::Budget
                    | Timer::PatBudget
                    | Timer::Leases
                    | Timer::LeaseEvents
                    | Timer::Instances
                    | Timer::Election
                    | Timer::Linger
                    | Timer::Report,
                ) => {}
                Some(Timer::Drain) => self.exit(),
            }
        }
    }

    fn exit(&mut self) {
        self.stage = Stage::Exited;
        self.functions.dismiss_callers(&mut self.cx, &shutting_down());
        self.functions.dismiss_visits(&mut self.cx, &shutting_down());
        self.leases
            .iter_mut()
            .for_each(|leases| leases.dismiss_callers(&mut self.cx.env, &shutting_down()));
        self.pats.iter_mut().for_each(|pats| pats.dismiss_callers(&mut self.cx, &shutting_down()));
        self.replica
            .iter_mut()
            .for_each(|replica| replica.relay.dismiss_callers(&mut self.cx.env, &shutting_down()));
        self.cx.env.timers.set(Timer::Drain, None);
        self.cx.env.outbox.push_back(Command::Exit { error: None });
    }
}

fn shutting_down() -> Cause {
    Cause::new(Reason::Unavailable, "ebb is shutting down")
}
