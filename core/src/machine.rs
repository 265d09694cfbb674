use std::time::Duration;

use crate::base::{Env, Timer};
use crate::cluster::{Cluster, Event};
use crate::functions::Functions;
use crate::{Answer, Call, CallId, Cause, Command, Config, Input, Notice, Reason, Time};

/// Timers fired by one [`Core::handle`], so that a mass of them holds up no caller.
const TIMERS_PER_TURN_MAX: usize = 128;

/// A timer this late means that the process stood still. Taps and events may then be waiting unread.
const FROZEN_AFTER: Duration = Duration::from_millis(500);

/// ebb's state machine.
pub struct Core {
    cx: Context,
    functions: Functions,
    stage: Stage,
}

/// What the parent lends to its modules.
pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) env: Env,
    pub(crate) cluster: Cluster,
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
        let cluster = Cluster::new(&mut env, &config, Functions::watched(&config));
        Self {
            cx: Context { config, env, cluster },
            functions: Functions::new(now),
            stage: Stage::Starting,
        }
    }

    /// Takes one input. A `now` earlier than the last does not move the clock back.
    pub fn handle(&mut self, now: Time, input: Input) {
        let cx = &mut self.cx;
        cx.env.now = cx.env.now.max(now);
        if cx.env.timers.next().is_some_and(|deadline| cx.env.now - deadline > FROZEN_AFTER) {
            cx.cluster.on_freeze(&mut cx.env);
        }
        match input {
            Input::Timeout => {}
            Input::WallClock(unix_seconds) => cx.env.set_wall_clock(unix_seconds),
            Input::Response { request, response } => {
                cx.cluster.on_response(&mut cx.env, request, response);
                self.deliver_events();
            }
            Input::Call { id, call } => self.on_call(id, call),
            Input::HangUp(id) => self.functions.hang_up(cx, id),
            Input::Shutdown if matches!(self.stage, Stage::Draining | Stage::Exited) => {}
            Input::Shutdown => {
                self.stage = Stage::Draining;
                self.functions.drain();
                cx.env.timers.set(Timer::Drain, Some(cx.env.now + cx.config.drain_timeout));
            }
        }
        self.fire_timers();
        self.functions.work(&mut self.cx);
        if self.stage == Stage::Draining && self.functions.is_drained() {
            self.exit();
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

    fn on_call(&mut self, id: CallId, call: Call) {
        let cx = &mut self.cx;
        let answer = match call {
            _ if self.stage == Stage::Exited => Answer::Failed(shutting_down()),
            Call::Address { function, uid, trace } => {
                return self.functions.address(cx, id, function, uid, trace);
            }
            Call::Tap(addresses) => self.functions.tap(cx, &addresses),
            Call::Describe(function) => self.functions.describe(cx, &function),
            Call::List { namespace, after, limit } => {
                self.functions.list(cx, namespace, after, limit)
            }
            Call::Ready if self.stage == Stage::Draining => Answer::Failed(shutting_down()),
            Call::Ready => Functions::readiness(cx).map_or_else(Answer::Failed, |()| Answer::Done),
        };
        cx.env.answer(id, answer);
    }

    fn deliver_events(&mut self) {
        while let Some(event) = self.cx.cluster.poll_event() {
            let starting = self.stage == Stage::Starting && matches!(event, Event::SightChanged);
            if starting && Functions::readiness(&self.cx).is_ok() {
                self.stage = Stage::Serving;
                self.cx.env.report(Notice::Ready);
            }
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
                // Each turn ends by sending what the budget allows.
                Some(Timer::Budget) => {}
                Some(Timer::Drain) => self.exit(),
            }
        }
    }

    fn exit(&mut self) {
        self.stage = Stage::Exited;
        self.functions.dismiss_callers(&mut self.cx, &shutting_down());
        self.cx.env.timers.set(Timer::Drain, None);
        self.cx.env.outbox.push_back(Command::Exit { error: None });
    }
}

fn shutting_down() -> Cause {
    Cause::new(Reason::Unavailable, "ebb is shutting down")
}
