//! The life cycle of a target, with every transition in one table.
//!
//! docs/design/architecture.md draws these transitions as a diagram. The [`Scaler`](super::Scaler)
//! decides when each event happens.

use crate::Time;
use crate::api::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Nothing wants the target, so it rests at its minimum, which is usually zero.
    Asleep {
        /// A start that outlasted its time-out is remembered, because its end still counts as use.
        unfinished_start: Option<Time>,
    },
    /// The target is wanted, and a creation, a wake or a rollout is under way.
    Waking { since: Time },
    /// The target is wanted, and its idle time is running.
    Awake,
    /// A scale-down has been sent, and it may or may not have taken effect.
    GoingToSleep {
        write: ScaleDown,
        /// The target has been used since the write was sent, so it is wanted whatever the outcome.
        is_wanted_again: bool,
        unfinished_start: Option<Time>,
    },
}

/// A write that lowers the replica count. It can take effect for as long as the object is at `version`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ScaleDown {
    pub(super) version: Version,
    pub(super) generation: u64,
    pub(super) replicas: u32,
    /// An attempt has ended without an answer, so the rejection of a later attempt proves nothing.
    pub(super) is_in_doubt: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A request or a call has used the target.
    Used,
    /// A creation, a wake or a rollout has begun.
    StartBegan(Time),
    /// All of the target's pods are ready.
    StartFinished,
    /// The idle time is over, and the target is at its minimum already.
    IdleAtMinimum {
        has_pods: bool,
    },
    ScaleDownSent(ScaleDown),
    /// The API server did not say whether the scale-down took effect.
    ScaleDownUnanswered,
    ScaleDownTookEffect,
    /// The scale-down did not take effect, and it no longer can.
    ScaleDownCancelled,
    /// The source no longer manages the target.
    Unmanaged,
}

impl State {
    pub(super) const ASLEEP: Self = Self::Asleep { unfinished_start: None };

    pub(super) fn after(self, event: Event) -> Self {
        use Event::*;
        use State::*;

        match (self, event) {
            (Asleep { unfinished_start }, Used) => Self::wanted(unfinished_start),
            (Asleep { unfinished_start: Some(_) } | Waking { .. }, StartFinished) => Awake,
            (Asleep { .. } | Waking { .. } | Awake, StartBegan(since)) => Waking { since },

            (Waking { since }, IdleAtMinimum { has_pods: true }) => {
                Asleep { unfinished_start: Some(since) }
            }
            (Waking { .. } | Awake, IdleAtMinimum { .. }) => Self::ASLEEP,
            (Asleep { .. } | Waking { .. } | Awake, Unmanaged) => Self::ASLEEP,
            (_, ScaleDownSent(write)) => GoingToSleep {
                write,
                is_wanted_again: false,
                unfinished_start: self.unfinished_start(),
            },

            (GoingToSleep { write, unfinished_start, .. }, Used) => {
                GoingToSleep { write, is_wanted_again: true, unfinished_start }
            }
            (GoingToSleep { write, .. }, StartBegan(since)) => {
                GoingToSleep { write, is_wanted_again: true, unfinished_start: Some(since) }
            }
            (GoingToSleep { write, is_wanted_again, unfinished_start }, ScaleDownUnanswered) => {
                let write = ScaleDown { is_in_doubt: true, ..write };
                GoingToSleep { write, is_wanted_again, unfinished_start }
            }
            // The write can still take effect, which matters if the target is managed again.
            (GoingToSleep { write, .. }, Unmanaged) => {
                GoingToSleep { write, is_wanted_again: false, unfinished_start: None }
            }
            (GoingToSleep { is_wanted_again: false, .. }, ScaleDownTookEffect) => Self::ASLEEP,
            (GoingToSleep { unfinished_start, .. }, ScaleDownTookEffect | ScaleDownCancelled) => {
                Self::wanted(unfinished_start)
            }

            (unchanged, _) => unchanged,
        }
    }

    /// When the creation, wake or rollout that is under way began.
    pub(super) fn unfinished_start(self) -> Option<Time> {
        match self {
            Self::Asleep { unfinished_start } | Self::GoingToSleep { unfinished_start, .. } => {
                unfinished_start
            }
            Self::Waking { since } => Some(since),
            Self::Awake => None,
        }
    }

    pub(super) fn scale_down(self) -> Option<ScaleDown> {
        match self {
            Self::GoingToSleep { write, .. } => Some(write),
            _ => None,
        }
    }

    fn wanted(unfinished_start: Option<Time>) -> Self {
        unfinished_start.map_or(Self::Awake, |since| Self::Waking { since })
    }
}
