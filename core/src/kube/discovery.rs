//! Looks for the kinds that an operator has named, again and again until each has been found. A CRD may
//! be installed after ebb has started.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::requests::{Requests, Sender};
use super::resource::DiscoveredKind;
use crate::api::{ApiResource, Kind, Name, Outcome, Request, Response, Verb};
use crate::base::{Backoff, Env, Timer};
use crate::{LeaseConfig, Notice};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };

#[derive(Default)]
pub(super) struct Discovery {
    found: Vec<Arc<ApiResource>>,
    /// The names that have yet to be found, each with what has been logged about it.
    missing: BTreeMap<Name, Option<String>>,
    /// An attempt looks in the core group first. As with kubectl, that settles a name such as `services`.
    is_past_core_group: bool,
    attempts: u32,
}

impl Discovery {
    pub(super) fn look_for(&mut self, names: &[Name]) {
        self.missing =
            names.iter().take(LeaseConfig::KINDS_MAX).map(|name| (name.clone(), None)).collect();
    }

    pub(super) fn is_at_first_attempt(&self) -> bool {
        self.attempts == 0 && !self.missing.is_empty()
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = &str> {
        self.missing.values().filter_map(Option::as_deref)
    }

    pub(super) fn describe(&self, DiscoveredKind(index): DiscoveredKind) -> &Arc<ApiResource> {
        &self.found[usize::from(index)]
    }

    pub(super) fn kind_of(&self, resource: &ApiResource) -> Option<DiscoveredKind> {
        let is_same = |it: &Arc<ApiResource>| {
            (it.group(), &it.plural) == (resource.group(), &resource.plural)
        };
        self.found.iter().position(is_same)?.try_into().ok().map(DiscoveredKind)
    }

    pub(super) fn send(&self, env: &mut Env, requests: &mut Requests) {
        if !self.missing.is_empty() {
            let names = self.missing.keys().cloned().collect();
            let verb = Verb::Discover { names, in_core_group: !self.is_past_core_group };
            requests.send(env, Sender::Discovery, Request::new(Kind::Discovered, None, verb));
        }
    }

    /// Returns the kinds that are new.
    pub(super) fn on_response(
        &mut self,
        env: &mut Env,
        requests: &mut Requests,
        response: Response,
    ) -> impl Iterator<Item = DiscoveredKind> + use<> {
        let known = self.found.len();
        match response {
            Response::Discovered(matches) => {
                for name in Vec::from_iter(self.missing.keys().cloned()) {
                    let fitting =
                        matches.iter().filter(|(it, _)| *it == name).map(|(_, kind)| kind);
                    self.on_matches(env, &name, &Vec::from_iter(fitting));
                }
            }
            Response::Done(Outcome::Applied(_)) if !self.is_past_core_group => {
                self.is_past_core_group = true;
                self.send(env, requests);
            }
            Response::Done(_) => {
                self.is_past_core_group = false;
                self.attempts = self.attempts.saturating_add(1);
                let next = env.now + RETRY.pause(self.attempts, &mut env.random);
                env.timers.set(Timer::Discovery, (!self.missing.is_empty()).then_some(next));
            }
            _ => {}
        }
        (known..self.found.len()).filter_map(|index| index.try_into().ok()).map(DiscoveredKind)
    }

    fn on_matches(&mut self, env: &mut Env, name: &Name, matches: &[&ApiResource]) {
        let problem = match ApiResource::only_one(name, matches) {
            Ok(resource) => {
                if self.kind_of(resource).is_none() {
                    self.found.push(resource.clone().into());
                }
                if self.missing.remove(name).flatten().is_some() {
                    env.report(Notice::Mended(format!("the API server now serves {resource}")));
                }
                return;
            }
            Err(_) if !self.is_past_core_group => return,
            Err(problem) => problem,
        };
        match self.missing.insert(name.clone(), Some(problem.clone())).flatten() {
            Some(logged) if logged == problem => {}
            Some(_) => env.report(Notice::DoingWithout(problem)),
            None => env.report(Notice::Problem(problem)),
        }
    }
}
