//! openYuanrong's frontend, and the clients behind it.

use std::time::Duration;

use ebb_core::api::{Name, RequestId};
use ebb_core::{Input, Time};
use serde_json::json;

use super::manager::Manager;
use crate::model::Scope;
use crate::model::fact::{EVENTS, Fact, JobEvent, Writer};
use crate::scenario::{Job, LeaseEvent};
use crate::world::{self, Context, EPOCH, Etcd};

pub(in crate::world) enum Event {
    Client { job: Job, leaves_at: Time, first: bool },
}

pub(in crate::world) fn start_job(cx: &mut Context<'_>, job: &Job) {
    let count = job.clients.map_or(1, u32::from);
    let leaves_at = cx.model.now + job.r#for.0;
    for number in 0..count {
        let id = job.clients.map_or(job.id.clone(), |_| format!("{}-{number}", job.id).into());
        let job = Job { id, ..job.clone() };
        cx.after(
            renewal_interval(cx) * number / count,
            Event::Client { job, leaves_at, first: true },
        );
    }
}

pub(in crate::world) fn on_event(
    cx: &mut Context<'_>,
    etcd: &mut Etcd,
    manager: &mut Manager,
    event: Event,
) {
    match event {
        Event::Client { .. } if cx.storm_is_over => {}
        Event::Client { job, leaves_at, first } if first || cx.model.now < leaves_at => {
            forward(cx, etcd, manager, if first { "NewLease" } else { "KeepAlive" }, &job);
            let pause = renewal_interval(cx).min(leaves_at - cx.model.now);
            cx.after(pause, Event::Client { job, leaves_at, first: false });
        }
        Event::Client { job, .. } if job.ends => forward(cx, etcd, manager, "DelLease", &job),
        Event::Client { .. } => {}
    }
}

pub(in crate::world) fn write_event(
    cx: &mut Context<'_>,
    etcd: &mut Etcd,
    manager: &mut Manager,
    event: &LeaseEvent,
) {
    let LeaseEvent { r#type, id, key, skew } = event;
    let timestamp = (EPOCH + i64::from(*skew)).saturating_add_unsigned(cx.model.api.clock);
    let value =
        json!({"type": r#type, "remoteClientId": id, "timestamp": timestamp, "traceId": ""});
    let key = key.as_ref().unwrap_or(id);
    let news = match r#type.as_str() {
        "NewLease" | "KeepAlive" if key == id && !id.is_empty() => JobEvent::Renews,
        "DelLease" if key == id && !id.is_empty() => JobEvent::Ends,
        _ => JobEvent::Garbled,
    };
    cx.observe(Fact::Job(key, news));
    etcd.put(cx, format!("{EVENTS}{key}").into(), Some(value.to_string()));
    manager.take_events(cx, etcd);
}

pub(in crate::world) fn kill(
    cx: &mut Context<'_>,
    by: Writer,
    id: RequestId,
    job: &Name,
    timeout: Duration,
) {
    let trouble = cx.faults.frontend.filter(|&(until, _)| until > cx.model.now);
    cx.observe(Fact::Kill { job, accepted: trouble.is_none() });
    let (delay, error) = match trouble {
        None => (cx.about(20), None),
        Some((_, false)) => (cx.about(2), Some("it answers 500".into())),
        Some((_, true)) => (timeout, Some("no answer in time".into())),
    };
    if error.is_some() {
        cx.trouble_for(Scope::Leases, delay + timeout);
    }
    cx.after(delay, world::Event::Input(by, Input::Killed { request: id, error }));
}

fn forward(
    cx: &mut Context<'_>,
    etcd: &mut Etcd,
    manager: &mut Manager,
    operation: &str,
    job: &Job,
) {
    if manager.runs {
        manager.on_call(cx, etcd, operation, &job.id);
    } else if !cx.faults.etcd_is_down(cx.model.now) && cx.model.now >= cx.faults.clients_cut_until {
        write_event(
            cx,
            etcd,
            manager,
            &LeaseEvent { r#type: operation.into(), id: job.id.clone(), key: None, skew: job.skew },
        );
    }
}

fn renewal_interval(cx: &Context<'_>) -> Duration {
    cx.model.config.leases.as_ref().map(|leases| leases.term / 5).unwrap_or_default()
}
