//! Checks the version of Kubernetes before anything is listed.

use super::problems::Failing;
use super::reflector::RETRY;
use super::requests::Sender;
use super::{Event, Shared};
use crate::Command;
use crate::api::{Outcome, Request, Response};
use crate::base::{Env, Timer};

/// The `sleep` hook and `ContainerResource` metrics need this version.
const OLDEST: (u32, u32) = (1, 30);

#[derive(Default)]
pub(super) struct VersionCheck {
    stage: Stage,
    failures: u32,
    failing: Failing,
}

#[derive(Default, PartialEq)]
enum Stage {
    /// An ebb that watches nothing needs no Kubernetes, and never asks.
    #[default]
    NotBegun,
    Asking,
    Passed,
    TooOld,
}

impl VersionCheck {
    pub(super) fn begin(&mut self, env: &mut Env, shared: &mut Shared) {
        if self.stage == Stage::NotBegun {
            self.stage = Stage::Asking;
            Self::send(env, shared);
        }
    }

    pub(super) fn send(env: &mut Env, shared: &mut Shared) {
        shared.requests.send(env, Sender::VersionCheck, Request::server_version());
    }

    pub(super) fn has_passed(&self) -> bool {
        self.stage == Stage::Passed
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.failing.message()
    }

    pub(super) fn on_response(&mut self, env: &mut Env, shared: &mut Shared, response: Response) {
        match response {
            Response::Release(version)
                if major_and_minor(&version).is_some_and(|found| found < OLDEST) =>
            {
                let (major, minor) = OLDEST;
                let error = format!(
                    "the cluster runs Kubernetes {version}; ebb needs {major}.{minor} or later"
                );
                env.outbox.push_back(Command::Exit { error: Some(error) });
                self.stage = Stage::TooOld;
            }
            Response::Done(Outcome::Applied(_)) => {
                self.failing.clear(env, &mut shared.problems);
                if self.stage == Stage::Asking {
                    self.stage = Stage::Passed;
                }
            }
            Response::Done(outcome) => {
                self.failing.set_from(
                    env,
                    &mut shared.problems,
                    &Request::server_version(),
                    &outcome,
                );
                shared.events.push_back(Event::FreshnessChanged(None));
                self.failures += 1;
                let pause = RETRY.pause(self.failures, &mut env.random);
                env.timers.set(Timer::VersionCheck, Some(env.now + pause));
            }
            _ => {}
        }
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.strip_prefix('v')?.split(|c: char| !c.is_ascii_digit());
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
