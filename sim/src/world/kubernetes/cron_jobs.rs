//! The CronJob controller. A scenario says when a Job falls due, and a Job has no pod in the model.

use std::time::Duration;

use ebb_core::api::{Kind, ObjectName};
use serde_json::{Value, json};

use crate::model::fact::Actor;
use crate::world::Context;

/// The Job of this CronJob has finished.
pub(in crate::world) struct Event(ObjectName);

pub(in crate::world) fn run_job(cx: &mut Context<'_>, name: &ObjectName, span: Duration) {
    let cron_job = cx.model.api.get(Kind::CronJob, name);
    if cron_job.is_some_and(|it| it.spec["suspend"] != true && it.status["active"].is_null()) {
        write_status(cx, name, json!({"active": [{"kind": "Job", "name": name.name}]}));
        cx.after(span.min(cx.scenario_time_left()), Event(name.clone()));
    }
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, Event(name): Event) {
    write_status(cx, &name, json!({}));
}

fn write_status(cx: &mut Context<'_>, name: &ObjectName, status: Value) {
    let Some(mut cron_job) = cx.model.api.get(Kind::CronJob, name).cloned() else { return };
    cron_job.status = status.into();
    cx.write(Actor::Cluster, |api| _ = api.store(Kind::CronJob, name.clone(), Some(cron_job)));
}
