//! The bounds within which `ebb/idle: auto` chooses an idle time.

use std::time::Duration;

use super::Settings;

const MIN_DEFAULT: Duration = Duration::from_secs(30);
const MAX_DEFAULT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IdleBounds {
    pub(crate) min: Duration,
    /// This is never below `min`.
    pub(crate) max: Duration,
}

impl IdleBounds {
    pub(crate) fn exactly(idle: Duration) -> Self {
        Self { min: idle, max: idle }
    }

    /// Of two Services in front of one workload, the one that asks for longer has its way.
    pub(crate) fn longer(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.max(other.max) }
    }
}

impl Settings<'_> {
    /// This returns `None` unless the idle time is `auto`. `has_one_in_spec` says that the object states an
    /// idle time in another way, which goes before the namespace's.
    pub(crate) fn idle_bounds(self, has_one_in_spec: bool) -> Option<IdleBounds> {
        let sources = if has_one_in_spec { Self { defaults: None, ..self } } else { self };
        let is_auto =
            sources.find(|it| (it.is_idle_auto || it.idle.is_some()).then_some(it.is_idle_auto))?;
        let max = self.find(|it| it.idle_max);
        let min =
            self.find(|it| it.idle_min).unwrap_or(MIN_DEFAULT.min(max.unwrap_or(MAX_DEFAULT)));
        is_auto.then(|| IdleBounds { min, max: max.unwrap_or(MAX_DEFAULT).max(min) })
    }
}
