//! The HPA controller. Its metric is the number of pods that a scenario says the load needs.

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, ObjectName, Subresource};
use serde_json::json;

use super::World;
use crate::fact::{Actor, Change, replicas};

const PERIOD: Duration = Duration::from_secs(15);
const WINDOW_SECONDS_DEFAULT: u64 = 300;
const WINDOW_SECONDS_MAX: u64 = 3600;

#[derive(Default)]
pub(super) struct Autoscaler {
    load: u64,
    /// Since when fewer pods would have done. It scales down only after a whole window of that.
    surplus_since: Option<Time>,
    pending: bool,
}

pub(super) struct Event(ObjectName);

impl World<'_> {
    pub(super) fn set_load(&mut self, function: &ObjectName, pods: u16) {
        let name = self.resolve(Kind::Deployment, function);
        self.scene.fleets.entry(name.clone()).or_default().autoscaler.load = pods.into();
        self.autoscale_soon(&name);
    }

    pub(super) fn drop_loads(&mut self) {
        for name in self.scene.fleets.keys().cloned().collect::<Vec<_>>() {
            self.scene.fleets.entry(name.clone()).or_default().autoscaler.load = 0;
            self.autoscale_soon(&name);
        }
    }

    pub(super) fn notify_autoscaler(&mut self, change: &Change, by: Actor) {
        if by != Actor::Cluster
            && matches!(change.kind, Kind::Deployment | Kind::HorizontalPodAutoscaler)
        {
            self.autoscale_soon(&change.name);
        }
    }

    pub(super) fn on_autoscaler(&mut self, Event(name): Event) {
        let Some(state) = self.scene.fleets.get_mut(&name).map(|fleet| &mut fleet.autoscaler)
        else {
            return;
        };
        state.pending = false;
        let surplus_since = state.surplus_since.take().unwrap_or(self.scene.now);
        let api = &self.scene.api;
        // A target at zero is left alone, which is what lets a function sleep.
        let current = api.get(Kind::Deployment, &name).map(replicas).filter(|&current| current > 0);
        let Some((current, autoscaler)) =
            current.zip(api.get(Kind::HorizontalPodAutoscaler, &name))
        else {
            return;
        };
        let spec = &autoscaler.spec;
        let [min, max] =
            ["minReplicas", "maxReplicas"].map(|bound| spec[bound].as_u64().unwrap_or(1));
        let window = spec["behavior"]["scaleDown"]["stabilizationWindowSeconds"]
            .as_u64()
            .unwrap_or(WINDOW_SECONDS_DEFAULT);
        let mut wanted = state.load.clamp(min, max);
        if wanted < current
            && (self.scene.now - surplus_since).as_secs() < window.min(WINDOW_SECONDS_MAX)
        {
            state.surplus_since = Some(surplus_since);
            wanted = current.min(max);
            self.autoscale_soon(&name);
        }
        if wanted != current {
            let patch = json!({"spec": {"replicas": wanted}});
            _ = self.write(Actor::Autoscaler, |api| {
                api.patch(Kind::Deployment, &name, Some(Subresource::Scale), &patch)
            });
        }
    }

    fn autoscale_soon(&mut self, name: &ObjectName) {
        let Some(fleet) = self.scene.fleets.get_mut(name) else { return };
        if !std::mem::replace(&mut fleet.autoscaler.pending, true) {
            self.after(PERIOD, Event(name.clone()));
        }
    }
}
