//! L1 to L5 for openYuanrong's clients, who are told nothing: judged by their events, by what
//! reaches etcd, and by the kills.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::Name;
use serde_json::Value;

use super::history::History;
use super::leases::LeaseChecker;
use super::{Breach, promise};
use crate::model::Model;
use crate::model::fact::{Fact, JobEvent, Stage, consumed_events, lease_writes};

/// A manager that has run for this long cannot have been missed.
const NOTICED_WITHIN: Duration = Duration::from_secs(40);
/// With no fault, an event is applied this soon.
const PROMPTLY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct JobChecker {
    jobs: BTreeMap<Name, Job>,
    manager_since: Option<Time>,
}

#[derive(Default)]
struct Job {
    /// The event that is in etcd, and when it was written.
    event: Option<(JobEvent, Time)>,
    live: bool,
    /// Its key says that it is openYuanrong's.
    is_job: bool,
    /// It must not expire before then.
    promised: Time,
    /// Its end is stored, and the frontend has accepted no kill since.
    unkilled: bool,
    stored: bool,
    /// When it last began or ended by a call, which makes earlier events stale.
    turned: Time,
    /// The term in its key.
    term: Duration,
    /// The manager has it in its state, and ebb has stored nothing of it.
    unimported: bool,
}

impl JobChecker {
    pub(super) fn observe(
        &mut self,
        history: &History,
        leases: &mut LeaseChecker,
        model: &Model,
        fact: &Fact<'_>,
    ) -> Breach {
        let Some(term) = model.config.leases.as_ref().filter(|it| it.yuanrong).map(|it| it.term)
        else {
            return Ok(());
        };
        // A successor's clock may run fast.
        let term = term * 98 / 100;
        match *fact {
            Fact::Job(id, news) => self.on_news(leases, model, id, news, term),
            Fact::ManagerRuns(runs) => {
                self.manager_since = runs.then(|| self.manager_since.unwrap_or(model.now))
            }
            Fact::Committed(_, writes) => {
                lease_writes(writes)
                    .try_for_each(|(id, record)| self.on_write(leases, model, id, &record))?;
                consumed_events(writes)
                    .try_for_each(|id| self.on_consumed(leases, model, id, term))?;
                return self.consumes_promptly(model, history.faults_end_for_leases(model));
            }
            Fact::Kill { job: id, accepted } => {
                let job = self.jobs.entry(id.clone()).or_default();
                job.unkilled &= !accepted;
                return promise(!job.live, "L5", || {
                    format!("job {id} was killed while its lease was live")
                });
            }
            Fact::Stage(Stage::Quiet) => return self.nothing_is_left(),
            _ => {}
        }
        Ok(())
    }

    fn on_news(
        &mut self,
        leases: &mut LeaseChecker,
        model: &Model,
        id: &Name,
        news: JobEvent,
        term: Duration,
    ) {
        let noticed = self.has_noticed_manager(model);
        let job = self.jobs.entry(id.clone()).or_default();
        match news {
            JobEvent::TakenByTheManager => job.event = None,
            JobEvent::RenewsWithTheManager => job.unimported |= !job.stored,
            JobEvent::EndsWithTheManager => job.unimported = false,
            _ => job.event = Some((news, model.now)),
        }
        // One that comes after the deadline may lose the race with the expiry.
        let in_time = job.live && job.is_job && model.now < job.promised;
        match news {
            JobEvent::Ends => leases.allow_end(id),
            JobEvent::Renews if in_time && self.manager_since.is_none() => {
                job.promised = model.now + term
            }
            JobEvent::RenewsWithTheManager if in_time && noticed => job.promised = model.now + term,
            // The event that it replaces may never be seen.
            JobEvent::Garbled | JobEvent::TakenByTheManager => job.promised = Time::ZERO,
            _ => {}
        }
        leases.hear(model.now, id);
    }

    fn on_write(
        &mut self,
        leases: &LeaseChecker,
        model: &Model,
        id: &str,
        record: &Value,
    ) -> Breach {
        let noticed = self.has_noticed_manager(model);
        let job = self.jobs.entry(id.into()).or_default();
        let live = record["state"] == "live";
        let ended = record["state"] == "ended";
        let expired = job.live && ended && !leases.is_end_asked(id);
        let early = job.promised - model.now;
        promise(!expired || early.is_zero(), "L1", || {
            format!("job {id} expired {early:.1?} early")
        })?;
        promise(!(expired && job.is_job && noticed), "L2", || {
            format!("job {id} expired while openYuanrong's manager had its renewals")
        })?;
        promise(!job.unkilled || record["killing"] == true, "L5", || {
            format!("the kill of job {id} was given up, or its id taken again before it")
        })?;
        let stale = job.event.is_some_and(|(_, written)| written < job.turned);
        let by_event = job.live
            && ended
            && !record["since"].is_null()
            && model.now < job.turned + job.term / 2;
        promise(!(stale && by_event), "L1", || {
            format!("job {id} was ended by an event older than its lease")
        })?;
        job.term = Duration::from_secs(record["ttlSeconds"].as_u64().unwrap_or(0));
        if ended && (job.live || !job.stored) {
            promise(record["killing"] == true, "L5", || {
                format!("job {id} ended with no kill on record")
            })?;
            job.unkilled = true;
        }
        if live != job.live || !job.stored || (!live && record["since"].is_null()) {
            job.promised = Time::ZERO;
            // A record with no `since` takes that of its own write.
            job.turned = if record["since"].is_null() { model.now } else { job.turned };
        }
        job.stored = !record.is_null();
        job.live = live;
        job.is_job = record["job"] == true;
        job.unimported = false;
        Ok(())
    }

    fn on_consumed(
        &mut self,
        leases: &mut LeaseChecker,
        model: &Model,
        id: &str,
        term: Duration,
    ) -> Breach {
        promise(!self.has_noticed_manager(model), "L2", || {
            format!("the event of {id} was taken from openYuanrong's manager")
        })?;
        let job = self.jobs.entry(id.into()).or_default();
        let Some((news, written)) = job.event.take() else { return Ok(()) };
        let stale = written <= job.turned;
        let has_effect = match news {
            JobEvent::Renews => job.live,
            JobEvent::Ends => !job.live,
            _ => true,
        };
        if news == JobEvent::Renews && job.live {
            job.promised = job.promised.max(written + term);
            leases.hear(model.now, id);
        }
        promise(has_effect || stale, "L4", || {
            format!("the event of {id} was deleted with no effect stored")
        })
    }

    fn consumes_promptly(&self, model: &Model, calm: Time) -> Breach {
        self.jobs.iter().filter(|(_, job)| job.live).try_for_each(|(id, job)| {
            let waited = job.event.map(|(_, written)| model.now - written.max(calm));
            promise(waited <= Some(PROMPTLY), "L3", || format!("the event of {id} is left waiting"))
        })
    }

    fn nothing_is_left(&self) -> Breach {
        self.jobs.iter().try_for_each(|(id, job)| {
            promise(job.event.is_none(), "L4", || format!("the event of {id} is still in etcd"))?;
            promise(!job.unimported, "L3", || format!("job {id} was never imported"))?;
            promise(!job.unkilled, "L5", || format!("job {id} was never killed"))
        })
    }

    fn has_noticed_manager(&self, model: &Model) -> bool {
        self.manager_since.is_some_and(|since| model.now - since > NOTICED_WITHIN)
    }
}
