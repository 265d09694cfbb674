//! Reports the problems with the API server that only an operator can mend. Each is logged once when
//! it begins, however many requests meet it, and once when it is over.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::{Kind, Name, Outcome, Refusal, Rejection, Request};
use crate::base::{Env, Timer};
use crate::{Notice, Time};

/// A missing permission is forgotten after this long without a refusal. That is well above the
/// longest pause between two tries of a request that is still needed.
const LAPSE: Duration = Duration::from_secs(120);

/// Whoever adds a namespace grants the rights in it too, but seldom first. They get this long.
const RIGHTS_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    Unreachable,
    Unauthorized,
    Unserved(Kind),
    Forbidden((&'static str, Name), Option<Name>),
    /// A discovered kind, whose own server or conversion webhook may be what fails.
    Unlistable(Name),
    StaleList,
    TooMany(Kind),
}

impl Problem {
    fn of(request: &Request, outcome: &Outcome) -> Option<(Self, String)> {
        let unlistable =
            request.discovered.as_ref().map(|it| Self::Unlistable(it.to_string().into()));
        let Rejection { refusal, message } = match outcome {
            Outcome::Applied(_) => return None,
            Outcome::Unknown(error) => {
                return Some((unlistable.unwrap_or(Self::Unreachable), error.clone()));
            }
            Outcome::Rejected(rejection) => rejection,
        };
        let problem = match refusal {
            Refusal::Expired | Refusal::Throttled(_) => return None,
            Refusal::Unauthorized => Self::Unauthorized,
            Refusal::NoSuchResource if !request.permission().1.starts_with('/') => {
                unlistable.unwrap_or(Self::Unserved(request.kind))
            }
            Refusal::Forbidden => {
                Self::Forbidden(request.named_permission(), request.namespace.clone())
            }
            Refusal::Unreachable => Self::Unreachable,
            _ => unlistable.unwrap_or(Self::Unreachable),
        };
        Some((problem, message.clone()))
    }

    fn advice(&self, detail: &str) -> String {
        match self {
            Self::Unreachable => format!(
                "cannot reach the API server ({detail}); check that it runs and that the kubeconfig names it"
            ),
            Self::Unauthorized => {
                "the API server rejects ebb's credentials; renew the token or certificate".to_owned()
            }
            Self::Unserved(kind) => match kind.descriptor().install_hint {
                Some(hint) => format!("the {kind} CRD is missing; {hint}"),
                None => format!("the API server does not serve {}; turn on {}", kind.plural(), kind.api_version()),
            },
            Self::Forbidden((verb, resource), namespace) => format!(
                "ebb may not {verb} {resource} in {}; grant that to its service account",
                scope(namespace.as_deref())
            ),
            Self::Unlistable(resource) => format!(
                "cannot list {resource} ({detail}), so those of an ended lease stay for now; check that the API server serves them"
            ),
            Self::StaleList => {
                "the API server lists an older state than ebb has seen; if etcd was restored, restart ebb"
                    .to_owned()
            }
            Self::TooMany(kind) => {
                format!("a watch covers more than {detail} {}; watch fewer namespaces", kind.plural())
            }
        }
    }

    fn relief(&self) -> String {
        match self {
            Self::Unreachable => "the API server answers again".to_owned(),
            Self::Unauthorized => "the API server accepts ebb's credentials".to_owned(),
            Self::Unserved(kind) => format!("the API server now serves {}", kind.plural()),
            Self::Forbidden((verb, resource), namespace) => {
                format!(
                    "requests to {verb} {resource} in {} are no longer refused",
                    scope(namespace.as_deref())
                )
            }
            Self::Unlistable(resource) => format!("{resource} can be listed again"),
            Self::StaleList => "the API server's lists have caught up".to_owned(),
            Self::TooMany(kind) => format!("{} are within the limit again", kind.plural()),
        }
    }
}

fn scope(namespace: Option<&str>) -> String {
    namespace.map_or("all namespaces".to_owned(), |namespace| format!("namespace {namespace}"))
}

#[derive(Default)]
pub(super) struct Problems {
    /// How many reflectors and kinds of request have each problem at the moment.
    affected: BTreeMap<Problem, usize>,
    last_refused: BTreeMap<Problem, Time>,
    /// When each followed namespace joined.
    joined: BTreeMap<Name, Time>,
}

impl Problems {
    pub(super) fn await_rights(&mut self, now: Time, namespace: &Name) {
        self.joined.insert(namespace.clone(), now);
    }

    pub(super) fn awaits_rights(&self, now: Time, namespace: &str) -> bool {
        self.joined.get(namespace).is_some_and(|&joined| now < joined + RIGHTS_PATIENCE)
    }

    pub(super) fn forget_namespace(&mut self, env: &mut Env, namespace: &Name) {
        self.joined.remove(namespace);
        let is_there = |problem: &Problem| matches!(problem, Problem::Forbidden(_, Some(it)) if it == namespace);
        self.end_refusals(env, |problem, _| is_there(problem));
    }

    fn is_expected(&self, now: Time, problem: &Problem) -> bool {
        matches!(problem, Problem::Forbidden(_, Some(namespace)) if self.awaits_rights(now, namespace))
    }
    /// Tracks a permission that requests about single objects need.
    pub(super) fn track(&mut self, env: &mut Env, problem: Problem, outcome: &Outcome) {
        match outcome {
            Outcome::Rejected(_) if self.is_expected(env.now, &problem) => {}
            Outcome::Rejected(Rejection { refusal: Refusal::Forbidden, .. }) => {
                if self.last_refused.insert(problem.clone(), env.now).is_none() {
                    let advice = problem.advice("");
                    self.join(env, problem, advice);
                }
                env.timers.set(Timer::Problems, self.next_lapse());
            }
            Outcome::Applied(_) if self.last_refused.remove(&problem).is_some() => {
                self.leave(env, &problem)
            }
            _ => {}
        }
    }

    /// Ends the problems of requests that are no longer being made.
    pub(super) fn on_timer(&mut self, env: &mut Env) {
        let now = env.now;
        self.end_refusals(env, |_, last| last + LAPSE <= now);
    }

    fn end_refusals(&mut self, env: &mut Env, is_over: impl Fn(&Problem, Time) -> bool) {
        let over = Vec::from_iter(
            self.last_refused.extract_if(.., |problem, last| is_over(problem, *last)),
        );
        over.iter().for_each(|(problem, _)| self.leave(env, problem));
        env.timers.set(Timer::Problems, self.next_lapse());
    }

    fn next_lapse(&self) -> Option<Time> {
        self.last_refused.values().min().map(|&last| last + LAPSE)
    }

    fn join(&mut self, env: &mut Env, problem: Problem, advice: String) {
        let affected = self.affected.entry(problem).or_default();
        *affected += 1;
        if *affected == 1 {
            env.report(Notice::Problem(advice));
        }
    }

    fn leave(&mut self, env: &mut Env, problem: &Problem) {
        let affected = self.affected.get_mut(problem).expect("whoever leaves has joined");
        *affected -= 1;
        if *affected == 0 {
            self.affected.remove(problem);
            env.report(Notice::Mended(problem.relief()));
        }
    }
}

/// The problem, if any, that one reflector or the version check has at the moment.
#[derive(Default)]
pub(super) struct Failing {
    current: Option<(Problem, String)>,
    /// It has not been logged, because the rights that are missing may still be on their way.
    is_expected: bool,
    /// A starting API server forbids everything until it has read the roles, so a refusal that
    /// follows an outage is believed only once it has been repeated.
    doubts: u32,
}

impl Failing {
    const DOUBTS_MAX: u32 = 1;

    pub(super) fn message(&self) -> Option<&str> {
        self.current.as_ref().map(|(_, message)| message.as_str())
    }

    /// Whether the API server answers, and will not show these objects.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.current, Some((Problem::Forbidden(..) | Problem::Unserved(_), _)))
    }

    pub(super) fn set_from(
        &mut self,
        env: &mut Env,
        all: &mut Problems,
        request: &Request,
        outcome: &Outcome,
    ) {
        let Some((problem, detail)) = Problem::of(request, outcome) else { return };
        let after_outage = matches!(self.current, Some((Problem::Unreachable, _)));
        if after_outage && problem != Problem::Unreachable && self.doubts < Self::DOUBTS_MAX {
            self.doubts += 1;
        } else {
            self.set(env, all, problem, &detail);
        }
    }

    pub(super) fn set(
        &mut self,
        env: &mut Env,
        all: &mut Problems,
        problem: Problem,
        detail: &str,
    ) {
        let is_expected = all.is_expected(env.now, &problem);
        let is_same = self.current.as_ref().is_some_and(|(current, _)| *current == problem);
        if is_same && is_expected == self.is_expected {
            return;
        }
        self.clear(env, all);
        let advice = problem.advice(detail);
        if !is_expected {
            all.join(env, problem.clone(), advice.clone());
        }
        self.is_expected = is_expected;
        self.current = Some((problem, advice));
    }

    pub(super) fn clear(&mut self, env: &mut Env, all: &mut Problems) {
        self.doubts = 0;
        if let Some((problem, _)) = self.current.take()
            && !self.is_expected
        {
            all.leave(env, &problem);
        }
    }
}
