use super::feed::RETRY;
use super::gate::Sender;
use super::problems::Trouble;
use super::{Event, Link};
use crate::Command;
use crate::api::{Kind, Outcome, Request, Response, Verb};
use crate::base::{Env, Timer};

/// The `sleep` hook and `ContainerResource` metrics need this release.
const OLDEST: (u32, u32) = (1, 30);

/// Checks the server's release before anything else is asked of it.
#[derive(Default)]
pub(super) struct Handshake {
    failures: u32,
    trouble: Trouble,
    too_old: bool,
}

impl Handshake {
    pub(super) fn ask(&self, env: &mut Env, link: &mut Link) {
        link.gate.send(env, Sender::Handshake, request());
    }

    pub(super) fn trouble(&self) -> Option<&str> {
        self.trouble.message()
    }

    /// Returns whether the server has just been found fit.
    pub(super) fn on_response(
        &mut self,
        env: &mut Env,
        link: &mut Link,
        response: Response,
    ) -> bool {
        match response {
            Response::Release(release) if number(&release).is_some_and(|found| found < OLDEST) => {
                let (major, minor) = OLDEST;
                let error = format!(
                    "the cluster runs Kubernetes {release}; ebb needs {major}.{minor} or later"
                );
                env.outbox.push_back(Command::Exit { error: Some(error) });
                self.too_old = true;
            }
            Response::Done(Outcome::Applied(_)) => {
                self.trouble.clear(env, &mut link.problems);
                return !self.too_old;
            }
            Response::Done(outcome) => {
                self.trouble.set_from(env, &mut link.problems, &request(), &outcome);
                link.events.push_back(Event::SightChanged);
                self.failures += 1;
                let pause = RETRY.pause(self.failures, &mut env.random);
                env.timers.set(Timer::Handshake, Some(env.now + pause));
            }
            _ => {}
        }
        false
    }
}

fn request() -> Request {
    Request::new(Kind::Function, None, Verb::Release)
}

fn number(release: &str) -> Option<(u32, u32)> {
    let mut parts = release.strip_prefix('v')?.split(|c: char| !c.is_ascii_digit());
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
