//! What a scenario says must happen, beside the promises that every scenario must keep.

use std::fmt;

use ebb_core::Reason;
use ebb_core::api::Kind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Ref, Scenario, Span, is_default};

/// An event, and how often it must happen within a span of the scenario's time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expectation {
    pub(crate) event: Event,
    /// The function, the Service, the workload or the lease. By default, any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) of: Option<String>,
    /// The event's detail: a count, a kind, a reason or a piece of text. By default, any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) with: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) from: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) until: Option<Span>,
    /// Exactly so often. By default, once or more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) times: Option<u64>,
}

/// docs/reference/scenarios.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(crate) enum Event {
    ScaleUp,
    ScaleDown,
    Create,
    Update,
    Delete,
    Rollout,
    Condition,
    Served,
    Waited,
    Failed,
    Ignored,
    WaitingPage,
    Suspend,
    Resume,
    Address,
    Refusal,
    Log,
    Leader,
    LeaseStart,
    LeaseEnd,
    LeaseRefusal,
    Kill,
    PatScale,
    PatPods,
    PatRefusal,
}

impl Event {
    /// Whether `with` need only be a part of its detail.
    pub(crate) fn has_text(self) -> bool {
        matches!(self, Self::Log | Self::PatRefusal)
    }
}

impl Scenario {
    /// Refuses what could never happen, since `times: 0` would then hold whatever ebb did.
    pub(super) fn check_expectation(&self, expectation: &Expectation) -> Result<(), String> {
        let &Expectation { event, from, until, .. } = expectation;
        let end = until.unwrap_or(self.duration);
        if end > self.duration || from > end {
            return Err(format!(
                "`from` and `until` must be in order, and within {}",
                self.duration
            ));
        }
        expectation.of.as_ref().map_or(Ok(()), |of| self.check_subject(event, of))?;
        expectation.with.as_ref().map_or(Ok(()), |with| check_detail(event, with))
    }

    fn check_subject(&self, event: Event, of: &str) -> Result<(), String> {
        match event {
            Event::Leader | Event::PatScale | Event::PatPods | Event::PatRefusal => {
                Err(format!("`{}` takes no `of`", <&str>::from(event)))
            }
            Event::LeaseStart | Event::LeaseEnd | Event::LeaseRefusal | Event::Kill => {
                let named = self.steps.iter().any(|step| names_lease(&step.action, of));
                if named { Ok(()) } else { Err(format!("no step names the lease `{of}`")) }
            }
            _ if self.defined().contains(&(Kind::Function, Ref::parse(of)?)) => Ok(()),
            _ if self.ebb.services
                && self.defined().iter().any(|(_, name)| Ref::parse(of).as_ref() == Ok(name)) =>
            {
                Ok(())
            }
            _ => Err(format!("no manifest defines the Function `{of}`")),
        }
    }
}

fn names_lease(action: &Action, lease: &str) -> bool {
    let (id, clients) = match action {
        Action::Hold(holding) => (&holding.lease, holding.clients),
        Action::Job(job) => (&job.id, job.clients),
        Action::Event(event) => (&event.id, None),
        Action::EndLease(id) => (id, None),
        _ => return false,
    };
    clients.map_or(**id == *lease, |count| (0..count).any(|it| format!("{id}-{it}") == lease))
}

fn check_detail(event: Event, with: &Value) -> Result<(), String> {
    fn is<T: DeserializeOwned>(value: &Value) -> bool {
        T::deserialize(value).is_ok()
    }
    let (fits, wanted) = match event {
        Event::ScaleUp | Event::ScaleDown | Event::PatScale | Event::PatPods => {
            (with.is_u64(), "a count")
        }
        Event::Create | Event::Update | Event::Delete => (is::<Kind>(with), "a kind"),
        Event::Condition => (is::<Reason>(with) || with == "Available", "a reason"),
        Event::Failed | Event::Refusal | Event::LeaseRefusal => (is::<Reason>(with), "a reason"),
        Event::Log | Event::PatRefusal => (with.is_string(), "text"),
        _ => return Err(format!("`{}` takes no `with`", <&str>::from(event))),
    };
    if fits { Ok(()) } else { Err(format!("for `{}`, `with` is {wanted}", <&str>::from(event))) }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.event.into())?;
        self.of.iter().try_for_each(|of| write!(f, " of {of}"))?;
        self.with.iter().try_for_each(|with| write!(f, " with {with}"))?;
        if !self.from.0.is_zero() {
            write!(f, " from {}", self.from)?;
        }
        self.until.iter().try_for_each(|until| write!(f, " until {until}"))
    }
}
