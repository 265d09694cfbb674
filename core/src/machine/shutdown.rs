//! Takes the core from a shutdown signal to its exit. Open calls and writes are finished first, and
//! the leases and the lead are handed over.

use std::time::Duration;

use super::Core;
use crate::base::Timer;
use crate::election::Replica;
use crate::leases::Leases;
use crate::{Cause, Command, Reason, Time};

/// A replica that is stopping serves for at least this long, while its clients move to another.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Starting,
    Serving,
    Draining { lingers_until: Time },
    Exited,
}

impl Stage {
    pub(super) fn is_draining(self) -> bool {
        matches!(self, Self::Draining { .. })
    }
}

impl Core {
    pub(super) fn begin_shutdown(&mut self) {
        if !matches!(self.stage, Stage::Starting | Stage::Serving) {
            return;
        }
        let env = &mut self.cx.env;
        let mut lingers_until = env.now;
        if self.replica.is_some() {
            lingers_until = env.now + LINGER;
            env.timers.set(Timer::Linger, Some(lingers_until));
        }
        env.timers.set(Timer::Drain, Some(env.now + self.cx.config.drain_timeout));
        self.stage = Stage::Draining { lingers_until };
        self.functions.drain();
        self.services.drain();
    }

    /// Whether the process is stopping, and has no caller left.
    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Draining { lingers_until } if lingers_until <= self.cx.env.now)
            && self.functions.is_drained()
            && self.services.is_drained()
            && self.yuanrong.pats.as_ref().is_none_or(|pats| pats.is_drained())
            && self.replica.as_ref().is_none_or(|replica| replica.relay.is_empty())
    }

    pub(super) fn exit_if_handed_over(&mut self) {
        if self.is_leaving()
            && self.leases.as_ref().is_none_or(Leases::has_left)
            && self.replica.as_ref().is_none_or(Replica::has_left)
        {
            self.exit();
        }
    }

    pub(super) fn exit(&mut self) {
        let cx = &mut self.cx;
        let cause = shutting_down();
        self.stage = Stage::Exited;
        self.functions.fail_callers(cx, &cause);
        self.functions.fail_waiting_requests(cx, &cause);
        self.services.fail_waiting_connections(cx, &cause);
        self.leases.iter_mut().for_each(|leases| leases.fail_callers(&mut cx.env, &cause));
        self.yuanrong.pats.iter_mut().for_each(|pats| pats.fail_callers(cx, &cause));
        self.replica.iter_mut().for_each(|replica| replica.relay.fail_all(&mut cx.env, &cause));
        cx.env.timers.set(Timer::Drain, None);
        cx.env.outbox.push_back(Command::Exit { error: None });
    }
}

pub(super) fn shutting_down() -> Cause {
    Cause::new(Reason::Unavailable, "ebb is shutting down")
}
