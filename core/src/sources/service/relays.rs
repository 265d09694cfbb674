//! The leader's list of the other replicas of ebb, as places to which an EndpointSlice can lead.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::base::{Env, Timer};
use crate::{ServicesReport, Time};

/// A follower reports twice a second. After this long without a report it is taken off the slices.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Relays {
    /// By the first of their addresses.
    all: BTreeMap<IpAddr, Relay>,
    arrivals: u64,
    /// Until this time there may be live replicas that have not been heard.
    pub(super) unsure_until: Time,
}

pub(super) struct Relay {
    /// This changes whenever the replica has been out of service, so that its confirmations lapse.
    pub(super) id: u64,
    pub(super) addresses: Vec<IpAddr>,
    pub(super) is_serving: bool,
    heard: Time,
}

impl Relays {
    /// After a takeover or a freeze, the silence of a follower is not its fault.
    pub(super) fn doubt(&mut self, env: &mut Env) {
        self.unsure_until = env.now + SILENCE;
        self.all.values_mut().for_each(|relay| relay.heard = env.now);
    }

    /// Returns the follower, and whether the slices may have to change.
    pub(super) fn hear(
        &mut self,
        env: &mut Env,
        report: &ServicesReport,
    ) -> Option<(&Relay, bool)> {
        let first = *report.addresses.first()?;
        if self.all.is_empty() {
            env.timers.set(Timer::ServiceRelays, Some(env.now + SILENCE));
        }
        let known = self
            .all
            .get(&first)
            .filter(|it| it.is_serving == report.is_serving && it.addresses == report.addresses);
        let is_news = known.is_none();
        self.arrivals += u64::from(is_news);
        let id = known.map_or(self.arrivals, |known| known.id);
        self.all.insert(
            first,
            Relay {
                id,
                addresses: report.addresses.clone(),
                is_serving: report.is_serving,
                heard: env.now,
            },
        );
        Some((&self.all[&first], is_news))
    }

    /// This returns true if it has dropped any.
    pub(super) fn drop_silent(&mut self, env: &mut Env) -> bool {
        let before = self.all.len();
        self.all.retain(|_, relay| env.now - relay.heard < SILENCE);
        env.timers
            .set(Timer::ServiceRelays, self.all.values().map(|relay| relay.heard + SILENCE).min());
        self.all.len() < before
    }

    pub(super) fn serving(&self) -> impl Iterator<Item = &Relay> {
        self.all.values().filter(|relay| relay.is_serving)
    }

    pub(super) fn knows(&self, address: &IpAddr) -> bool {
        self.all.values().any(|relay| relay.addresses.contains(address))
    }
}
