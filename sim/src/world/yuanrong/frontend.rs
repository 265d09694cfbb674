//! The frontend, and the SDK clients behind it.

use std::time::Duration;

use ebb_core::api::{Name, RequestId};
use ebb_core::{Input, Time};
use serde_json::json;

use crate::fact::{EVENTS, Fact, JobNews, Writer};
use crate::scenario::{Job, LeaseEvent};
use crate::world::{EPOCH, Scope, World};

#[derive(Default)]
pub(in crate::world) struct Frontend {
    /// Until when kills fail, and whether by hanging.
    pub(in crate::world) trouble: Option<(Time, bool)>,
}

pub(in crate::world) enum Event {
    Client { job: Job, leaves_at: Time, first: bool },
    Answer(Writer, RequestId, Option<String>),
}

impl World<'_> {
    pub(in crate::world) fn start_job(&mut self, job: &Job) {
        let (count, leaves_at) = (job.clients.map_or(1, u32::from), self.scene.now + job.r#for.0);
        for number in 0..count {
            let id = job.clients.map_or(job.id.clone(), |_| format!("{}-{number}", job.id).into());
            let job = Job { id, ..job.clone() };
            self.after(
                self.renewal_interval() * number / count,
                Event::Client { job, leaves_at, first: true },
            );
        }
    }

    pub(in crate::world) fn on_frontend(&mut self, event: Event) {
        match event {
            Event::Client { .. } if self.script.ended => {}
            Event::Client { job, leaves_at, first } if first || self.scene.now < leaves_at => {
                self.forward(if first { "NewLease" } else { "KeepAlive" }, &job);
                let pause = self.renewal_interval().min(leaves_at - self.scene.now);
                self.after(pause, Event::Client { job, leaves_at, first: false });
            }
            Event::Client { job, .. } if job.ends => self.forward("DelLease", &job),
            Event::Client { .. } => {}
            Event::Answer(to, request, error) => {
                self.tell_writer(to, Input::Killed { request, error })
            }
        }
    }

    pub(in crate::world) fn write_event(&mut self, event: &LeaseEvent) {
        let LeaseEvent { r#type, id, key, skew } = event;
        let timestamp = (EPOCH + i64::from(*skew)).saturating_add_unsigned(self.scene.api.clock);
        let value =
            json!({"type": r#type, "remoteClientId": id, "timestamp": timestamp, "traceId": ""});
        let key = key.as_ref().unwrap_or(id);
        let news = match r#type.as_str() {
            "NewLease" | "KeepAlive" if key == id && !id.is_empty() => JobNews::Renews,
            "DelLease" if key == id && !id.is_empty() => JobNews::Ends,
            _ => JobNews::Garbled,
        };
        self.observe(Fact::Job(key, news));
        self.put_in_etcd(format!("{EVENTS}{key}").into(), Some(value.to_string()));
        self.offer_events_to_manager();
    }

    pub(in crate::world) fn kill_job(
        &mut self,
        by: Writer,
        id: RequestId,
        job: &Name,
        timeout: Duration,
    ) {
        let trouble = self.frontend.trouble.filter(|&(until, _)| until > self.scene.now);
        self.observe(Fact::Kill { job, accepted: trouble.is_none() });
        let (delay, error) = match trouble {
            None => (self.about(20), None),
            Some((_, false)) => (self.about(2), Some("it answers 500".into())),
            Some((_, true)) => (timeout, Some("no answer in time".into())),
        };
        if error.is_some() {
            self.trouble_for(Scope::Leases, delay + timeout);
        }
        self.after(delay, Event::Answer(by, id, error));
    }

    fn forward(&mut self, operation: &str, job: &Job) {
        if self.manager.runs {
            self.call_manager(operation, &job.id);
        } else if !self.etcd_is_down() && self.scene.now >= self.clients.cut_until {
            self.write_event(&LeaseEvent {
                r#type: operation.into(),
                id: job.id.clone(),
                key: None,
                skew: job.skew,
            });
        }
    }

    fn renewal_interval(&self) -> Duration {
        self.scene.config.leases.as_ref().map(|leases| leases.term / 5).unwrap_or_default()
    }
}
