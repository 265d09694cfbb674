//! Holds expiry back while no lease at all is being renewed through a channel. The fault is then
//! more likely to be on the way to ebb than with every client at once.

use std::time::Duration;

use super::record::Heard;
use crate::base::Env;
use crate::{Notice, Time};

/// With fewer leases, all their clients may well have gone together.
const LEASES_MIN: usize = 20;

/// All times here are on the lease clock.
#[derive(Default)]
pub(super) struct Silence {
    /// When the last renewal came.
    heard: Time,
    /// The term of the lease that was last renewed, which says how soon the next renewal is due.
    last_renewed_term: Duration,
    /// When the last silence ended. Each lease then gets its whole term to be heard again.
    resumed: Option<Time>,
    /// Until when some expiry is being held.
    holding: Option<Time>,
}

impl Silence {
    pub(super) fn resume(stored: Heard) -> Self {
        Self {
            heard: stored.heard_ms.into(),
            resumed: stored.resumed_ms.map(Into::into),
            holding: None,
            last_renewed_term: Duration::ZERO,
        }
    }

    pub(super) fn stored(&self) -> Heard {
        Heard { heard_ms: self.heard.into(), resumed_ms: self.resumed.map(Into::into) }
    }

    pub(super) fn on_renewal(&mut self, env: &mut Env, clock: Time, term: Duration) {
        self.heard = clock;
        self.last_renewed_term = term;
        if self.end(env, "leases are being renewed again") {
            self.resumed = Some(clock);
        }
    }

    /// Returns a later deadline for a lease that is past its own, if its expiry must wait.
    ///
    /// Half a term of silence is enough to begin: by the end of a whole one, every lease but the
    /// last to be renewed would have expired already.
    pub(super) fn extension(
        &mut self,
        env: &mut Env,
        clock: Time,
        term: Duration,
        live: usize,
        grace: Duration,
    ) -> Option<Time> {
        if let Some(respite) = self.resumed.map(|resumed| resumed + term).filter(|&it| it > clock) {
            return Some(respite);
        }
        let silent = clock - self.heard;
        let until = self.heard + term + grace;
        // Just after expiry was held, it takes a longer silence to hold it again. Otherwise the ordinary pauses
        // between the renewals of long-term leases would keep a dead client's short-term lease for ever.
        let has_had_respite = self.resumed.is_some_and(|resumed| clock < resumed + term * 2);
        let silence_needed =
            if has_had_respite { term.max(self.last_renewed_term) } else { term } / 2;
        if live < LEASES_MIN || grace.is_zero() || silent < silence_needed || clock >= until {
            return None;
        }
        if self.holding.is_none() {
            env.report(Notice::Problem(format!(
                "none of {live} leases has been renewed for {}s, so expiry is held for up to {}s; check the clients' way to ebb",
                silent.as_secs(),
                (until - clock).as_secs()
            )));
        }
        self.holding = self.holding.max(Some(until));
        Some(until.min(clock + term))
    }

    pub(super) fn review(&mut self, env: &mut Env, clock: Time, live: usize) {
        if self.holding.is_some_and(|until| until <= clock || live == 0) {
            self.end(env, "the silence grace is over, and leases expire again");
        }
    }

    /// This returns true if expiry was being held.
    pub(super) fn end(&mut self, env: &mut Env, why: &str) -> bool {
        self.holding.take().inspect(|_| env.report(Notice::Mended(why.into()))).is_some()
    }
}
