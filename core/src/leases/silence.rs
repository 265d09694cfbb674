use std::time::Duration;

use crate::base::Env;
use crate::{Notice, Time};

/// With fewer leases, all their clients may well have gone together.
const LEASES_MIN: usize = 20;

/// Holds expiry while no lease at all is renewed: the fault is then more likely on the way to ebb
/// than with every client. All times are on the lease clock.
#[derive(Default)]
pub(super) struct Silence {
    pub(super) heard: Time,
    /// After a silence, every client gets a whole term to be heard again.
    pub(super) respite_until: Time,
    /// The term of the lease whose expiry is being held, and until when.
    holding: Option<(Duration, Time)>,
}

impl Silence {
    pub(super) fn new(heard: Time, respite_until: Time) -> Self {
        Self { heard, respite_until, holding: None }
    }

    pub(super) fn hear(&mut self, env: &mut Env, clock: Time) {
        self.heard = clock;
        if let Some((term, _)) = self.end(env, "leases are being renewed again") {
            self.respite_until = clock + term;
        }
    }

    /// No lease expires before then.
    pub(super) fn held_until(&self) -> Time {
        self.holding.map_or(self.respite_until, |(_, until)| until.max(self.respite_until))
    }

    /// Whether a lease that is past its deadline must wait.
    ///
    /// Half a term of silence is enough to begin: by the end of a whole one, every lease but the
    /// last to be renewed would have expired already.
    pub(super) fn holds(
        &mut self,
        env: &mut Env,
        clock: Time,
        term: Duration,
        live: usize,
        grace: Duration,
    ) -> bool {
        if clock < self.held_until() {
            return true;
        }
        self.end(env, "the silence grace is over, and leases expire again");
        let (silent, until) = (clock - self.heard, self.heard + term + grace);
        if live >= LEASES_MIN && !grace.is_zero() && silent >= term / 2 && clock < until {
            self.holding = Some((term, until));
            env.report(Notice::Problem(format!(
                "none of {live} leases has been renewed for {}s, so expiry is held for up to {}s; check the clients' way to ebb",
                silent.as_secs(),
                (until - clock).as_secs()
            )));
        }
        self.holding.is_some()
    }

    pub(super) fn end(&mut self, env: &mut Env, why: &str) -> Option<(Duration, Time)> {
        self.holding.take().inspect(|_| env.report(Notice::Mended(why.into())))
    }
}
