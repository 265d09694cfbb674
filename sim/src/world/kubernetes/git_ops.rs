//! A GitOps controller that heals drift. Its Git repository is the scenario's `manifests`.

use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::Kind;

use crate::model::fact::Actor;
use crate::scenario::GitOps;
use crate::world::Context;

const PERIOD: Duration = Duration::from_secs(5);

pub(in crate::world) struct Event {
    settings: GitOps,
    until: Time,
}

pub(in crate::world) fn begin(cx: &mut Context<'_>, settings: &GitOps) {
    let until = cx.model.now + settings.r#for.0.min(cx.scenario_time_left());
    on_event(cx, Event { settings: settings.clone(), until });
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, event: Event) {
    for manifest in &cx.scenario.manifests {
        let field = match manifest.kind {
            Kind::Service => "selector",
            Kind::Deployment | Kind::StatefulSet => "replicas",
            _ => continue,
        };
        let wanted = &manifest.spec[field];
        if let Some(mut live) = cx.model.api.get(manifest.kind, &manifest.name()).cloned()
            && event.settings.restores(field)
            && !wanted.is_null()
            && live.spec[field] != *wanted
        {
            std::sync::Arc::make_mut(&mut live.spec)[field] = wanted.clone();
            cx.write(Actor::GitOps, |api| api.update(manifest.kind, live));
        }
    }
    if cx.model.now + PERIOD < event.until {
        cx.after(PERIOD, event);
    }
}
