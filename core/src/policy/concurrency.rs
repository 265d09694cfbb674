//! The settings by which a workload is scaled on its requests.

use std::time::Duration;

use super::Settings;

const SCALE_DOWN_DELAY_DEFAULT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConcurrencyPolicy {
    /// How many requests in flight call for one pod.
    pub(crate) target: u32,
    /// How many a pod may have at most.
    pub(crate) limit: Option<u32>,
    /// The fewest pods that the workload has while it is awake.
    pub(crate) min_replicas: u32,
    pub(crate) max_replicas: u32,
    pub(crate) scale_down_delay: Duration,
}

impl ConcurrencyPolicy {
    pub(crate) fn pods_for(self, requests: usize) -> u32 {
        u32::try_from(requests).unwrap_or(u32::MAX).div_ceil(self.target).min(self.max_replicas)
    }
}

impl Settings<'_> {
    /// `max_scale` is a Function's own maximum, which goes before the namespace's. Its minimum is the scaler's business.
    pub(crate) fn concurrency(
        self,
        max_scale: Option<u32>,
    ) -> Result<Option<ConcurrencyPolicy>, &'static str> {
        if self.is_observed() {
            return Ok(None);
        }
        // Zero stands for an empty annotation, which turns the namespace's default off.
        let is_set = |count: &u32| *count > 0;
        let limit = self.find(|it| it.concurrency_limit).filter(is_set);
        let Some(target) =
            self.find(|it| it.concurrency).filter(is_set).into_iter().chain(limit).min()
        else {
            return Ok(None);
        };
        let own_max = Self { defaults: None, ..self }.find(|it| it.max_replicas);
        let max_replicas = own_max.or(max_scale).or(self.find(|it| it.max_replicas)).filter(is_set);
        let max_replicas =
            max_replicas.ok_or("ebb/concurrency has no effect without ebb/max-replicas")?;
        let min_replicas = self.find(|it| it.min_replicas).filter(|_| max_scale.is_none());
        Ok(Some(ConcurrencyPolicy {
            target,
            limit,
            min_replicas: min_replicas.unwrap_or(1).clamp(1, max_replicas),
            max_replicas,
            scale_down_delay: self
                .find(|it| it.scale_down_delay)
                .unwrap_or(SCALE_DOWN_DELAY_DEFAULT),
        }))
    }
}
