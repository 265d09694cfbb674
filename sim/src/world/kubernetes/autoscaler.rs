//! The HPA controller. Its metric is the number of pods that a scenario says the load needs.

use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Subresource};
use serde_json::json;

use super::users;
use crate::model::fact::{Actor, Change, replicas};
use crate::world::Context;

const PERIOD: Duration = Duration::from_secs(15);
const WINDOW_SECONDS_DEFAULT: u64 = 300;
const WINDOW_SECONDS_MAX: u64 = 3600;

pub(in crate::world) struct Event(ObjectName);

pub(in crate::world) fn set_load(cx: &mut Context<'_>, function: &ObjectName, pods: u16) {
    let name = users::resolve(cx, Kind::Deployment, function);
    cx.model.fleets.entry(name.clone()).or_default().autoscaler.load = pods.into();
    autoscale_soon(cx, &name);
}

pub(in crate::world) fn drop_loads(cx: &mut Context<'_>) {
    for name in cx.model.fleets.keys().cloned().collect::<Vec<_>>() {
        cx.model.fleets.entry(name.clone()).or_default().autoscaler.load = 0;
        autoscale_soon(cx, &name);
    }
}

pub(in crate::world) fn on_change(cx: &mut Context<'_>, change: &Change, by: Actor) {
    if by != Actor::Cluster
        && matches!(change.kind, Kind::Deployment | Kind::HorizontalPodAutoscaler)
    {
        autoscale_soon(cx, &change.name);
    }
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, Event(name): Event) {
    let Some(state) = cx.model.fleets.get_mut(&name).map(|fleet| &mut fleet.autoscaler) else {
        return;
    };
    state.pending = false;
    let surplus_since = state.surplus_since.take().unwrap_or(cx.model.now);
    let api = &cx.model.api;
    // A target at zero is left alone, which is what lets a function sleep.
    let current = api.get(Kind::Deployment, &name).map(replicas).filter(|&current| current > 0);
    let Some((current, autoscaler)) = current.zip(api.get(Kind::HorizontalPodAutoscaler, &name))
    else {
        return;
    };
    let spec = &autoscaler.spec;
    let [min, max] = ["minReplicas", "maxReplicas"].map(|bound| spec[bound].as_u64().unwrap_or(1));
    let window = spec["behavior"]["scaleDown"]["stabilizationWindowSeconds"]
        .as_u64()
        .unwrap_or(WINDOW_SECONDS_DEFAULT);
    let mut wanted = state.load.clamp(min, max);
    if wanted < current && (cx.model.now - surplus_since).as_secs() < window.min(WINDOW_SECONDS_MAX)
    {
        state.surplus_since = Some(surplus_since);
        wanted = current.min(max);
        autoscale_soon(cx, &name);
    }
    if wanted != current {
        let patch = json!({"spec": {"replicas": wanted}});
        _ = cx.write(Actor::Autoscaler, |api| {
            api.patch(Kind::Deployment, &name, Some(Subresource::Scale), &patch)
        });
    }
}

fn autoscale_soon(cx: &mut Context<'_>, name: &ObjectName) {
    let Some(fleet) = cx.model.fleets.get_mut(name) else { return };
    if !std::mem::replace(&mut fleet.autoscaler.pending, true) {
        cx.after(PERIOD, Event(name.clone()));
    }
}
