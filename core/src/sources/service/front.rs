//! Works out what the Services in front of a workload say of it together. A *worker* has no Service. It is
//! managed only as a member of a group, and its own annotations speak for it.

use std::time::Duration;

use super::observed::WorkloadObject;
use super::refusal::objections_to_worker;
use super::settings::Settings;
use super::state::Service;
use super::table::Table;
use super::workload::Workload;
use crate::Time;
use crate::api::Kind;
use crate::base::Key;
use crate::context::Context;
use crate::policy::{self, IdleBounds};
use crate::sources::directives::Wishes;

const IDLE_DEFAULT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy)]
pub(super) struct Front {
    pub(super) is_managed: bool,
    pub(super) is_worker: bool,
    /// Since when every connection to every one of them has passed through ebb.
    pub(super) proxied_since: Option<Time>,
    /// The fixed idle time.
    pub(super) idle: Duration,
    pub(super) start_timeout: Duration,
    pub(super) concurrency: Option<policy::ConcurrencyPolicy>,
    pub(super) allows_early_probes: bool,
}

impl Default for Front {
    fn default() -> Self {
        Self {
            is_managed: false,
            is_worker: false,
            proxied_since: None,
            idle: IDLE_DEFAULT,
            start_timeout: Settings::default().start_timeout,
            concurrency: None,
            allows_early_probes: false,
        }
    }
}

pub(super) fn read(cx: &Context, table: &Table, key: Key) -> (Front, Wishes) {
    let workload = &table.workloads[key];
    let namespace = &workload.name.namespace;
    let all = || workload.selected_by.iter().map(|&service| &table.services[service]);
    let is_own = |service: &&Service| service.is_managed() && service.workload == Some(key);
    let own = || all().filter(is_own).filter_map(|it| Some((it, it.object.as_ref()?)));
    let Some(start_timeout) = own().map(|(_, it)| it.settings.start_timeout).max() else {
        return of_worker(cx, table, workload);
    };
    let aliases = own().map(|(it, _)| it.log_name().name).chain([workload.name.name.clone()]);
    let mut wishes = Wishes::new(cx, namespace, aliases.collect());
    let annotations = workload.object.as_ref().and_then(|it| it.annotations.as_deref());
    let of_workload = policy::Settings { own: annotations, ..policy::Settings::default() };
    let mut idle = Duration::ZERO;
    let mut bounds = IdleBounds::exactly(idle);
    let mut is_auto = false;
    let mut asked = Ok(None);
    let mut allows_early_probes = true;
    for (service, object) in own() {
        let settings = cx.defaults.settings(namespace, object.annotations.as_deref());
        wishes.add(cx, settings, Some(&service.log_name().name));
        let with_workloads = policy::Settings { of_workload: annotations, ..settings };
        allows_early_probes &= with_workloads.allows_early_probes();
        if asked == Ok(None) {
            asked = with_workloads.concurrency(None);
        }
        let fixed = settings.idle_or(of_workload.idle()).unwrap_or(IDLE_DEFAULT);
        let auto = with_workloads.idle_bounds(false);
        idle = idle.max(auto.map_or(fixed, |it| fixed.clamp(it.min, it.max)));
        bounds = bounds.longer(auto.unwrap_or(IdleBounds::exactly(fixed)));
        is_auto |= auto.is_some();
        wishes.is_observed |= with_workloads.is_observed();
    }
    wishes.idle_bounds = is_auto.then_some(bounds);
    if wishes.is_observed {
        asked = Ok(None);
    }
    wishes.add(cx, of_workload, Some(&workload.name.name));
    let ways_in = all().filter(|it| it.object.as_ref().is_some_and(|it| it.must_be_proxied()));
    let since: Option<Vec<_>> =
        ways_in.map(|it| if is_own(&it) { it.path.proxied_since } else { None }).collect();
    let proxied_since = since.and_then(|all| all.into_iter().max());
    let concurrency =
        wishes.check_concurrency(asked, || cx.concurrency.autoscalers.objection_to(&workload.name));
    (
        Front {
            is_managed: true,
            is_worker: false,
            proxied_since,
            idle,
            start_timeout,
            concurrency,
            allows_early_probes,
        },
        wishes,
    )
}

/// A workload that has not asked to join a group may have meant to, and is told of its misspelt key.
fn of_bystander(object: &WorkloadObject) -> (Front, Wishes) {
    let mut wishes = Wishes::default();
    let mut mistakes = object.annotations.iter().flat_map(|it| &it.mistakes);
    let mistake = mistakes.find(|it| [policy::keys::GROUP, policy::keys::SLEEP].contains(&it.key));
    mistake.inspect(|it| wishes.refuse(&it.message));
    (Front { is_worker: mistake.is_some(), ..Front::default() }, wishes)
}

/// Nothing uses a worker, so by default it has no idle time of its own.
fn of_worker(cx: &Context, table: &Table, workload: &Workload) -> (Front, Wishes) {
    let object = workload.object.as_ref().filter(|_| !table.is_leaving(&workload.name.namespace));
    let Some(object) = object else { return Default::default() };
    if !object.asks_to_join {
        return of_bystander(object);
    }
    let namespace = &workload.name.namespace;
    // A CronJob is the first to stop, so no member can need one.
    let alias = (object.kind != Kind::CronJob).then(|| workload.name.name.clone());
    let mut wishes = Wishes::new(cx, namespace, Vec::from_iter(alias));
    let settings = cx.defaults.settings(namespace, object.annotations.as_deref());
    let mut objections = objections_to_worker(table, workload);
    let has_unreadable_group = settings.mistakes().any(|it| it.key == policy::keys::GROUP);
    if settings.group().is_none() && !has_unreadable_group && !wishes.is_incomplete() {
        objections.push("it has no ebb/group; if it has a Service, label that in its place".into());
    }
    let is_managed = objections.is_empty();
    if is_managed {
        wishes.add(cx, settings, None);
        wishes.is_observed = settings.is_observed();
    } else {
        wishes.refuse(&format!("it cannot sleep as a worker, because {}", objections.join("; ")));
    }
    let front = Front {
        is_managed,
        is_worker: true,
        proxied_since: is_managed.then_some(Time::ZERO),
        idle: settings.idle().unwrap_or_default(),
        ..Front::default()
    };
    (front, wishes)
}
