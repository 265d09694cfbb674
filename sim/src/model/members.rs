//! Works out, without ebb's help, which workloads of an environment sleep, and what their annotations ask.

use std::time::Duration;

use ebb_core::api::{Kind, Name, Object, ObjectName};
use jiff::Timestamp;

use super::annotations::{Hours, Rules};
use super::fact::replicas;
use super::{Model, Pod, services};

/// A workload that ebb puts to sleep. One that names no group is a group by itself.
pub(crate) struct Member {
    pub(crate) kind: Kind,
    /// Its Deployment, StatefulSet or CronJob.
    pub(crate) name: ObjectName,
    /// Its Function or its Service. A worker has neither.
    pub(crate) entrance: Option<ObjectName>,
    pub(crate) is_function: bool,
    pub(crate) group: String,
    /// With `ebb/idle: auto`, this is the lower bound.
    pub(crate) idle: Duration,
    pub(crate) auto_idle_max: Option<Duration>,
    pub(crate) is_observed: bool,
    /// Its idle time cannot be read, so it must stay awake.
    pub(crate) has_mistake: bool,
    pub(crate) rules: Rules,
    pub(crate) has_waiting_page: bool,
    pub(crate) hours: Hours,
    pub(crate) awake_until: Option<Timestamp>,
    needs: Vec<String>,
    pub(crate) needs_before_start: bool,
}

/// This returns `None` if the namespace has something that only ebb can make sense of.
pub(crate) fn members(model: &Model, namespace: &Name) -> Option<Vec<Member>> {
    let own_name = ObjectName::new(namespace.clone(), namespace.clone());
    let defaults =
        model.api.get(Kind::Namespace, &own_name).filter(|_| model.config.namespace_defaults);
    let is_here = |object: &&Object| object.metadata.namespace == *namespace;
    let mut members = Vec::new();
    for function in model.api.all(Kind::Function).filter(is_here) {
        members.push(Member::of_function(model, function, defaults)?);
    }
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::CronJob] {
        let all = model.api.all(kind).filter(is_here).filter(|it| !services::is_a_functions(it));
        for workload in all.filter(|_| model.config.services.is_some()) {
            let ways_in = services::all(model).filter(|it| services::is_way_in(it, workload));
            match Vec::from_iter(ways_in)[..] {
                [] if services::may_be_worker(workload) => {
                    let sources = [Some(workload), defaults];
                    // ebb refuses a worker that is in no group.
                    annotation(&sources, "ebb/group").filter(|it| !it.is_empty())?;
                    members.push(Member::read(kind, workload.name(), &sources)?);
                }
                [] => {}
                [service] if services::label(service) == Some("true") => {
                    members.push(Member::of_service(kind, service, workload, defaults)?);
                }
                _ => return None,
            }
        }
    }
    let is_sound =
        members.iter().all(|it| it.can_be_woken(&members) && it.has_an_order(&members, 0));
    (is_sound && model.watches(namespace)).then_some(members)
}

impl Member {
    fn of_function(model: &Model, function: &Object, defaults: Option<&Object>) -> Option<Self> {
        let strategy = &function.spec["InvokeStrategy"]["ExecutionStrategy"];
        if strategy["ExecutorType"] != "container" || strategy["MinScale"].as_u64() > Some(0) {
            return None;
        }
        let sources = [Some(function), defaults];
        let member = Self::read(Kind::Deployment, model.workload_of(function), &sources)?;
        let in_spec = function.spec["idletimeout"].as_u64().map(Duration::from_secs);
        let idle = match in_spec {
            Some(idle) if annotation(&sources[..1], "ebb/idle").is_none() => idle,
            _ if annotation(&sources, "ebb/idle").is_none() => Duration::from_secs(60),
            _ => member.idle,
        };
        let is_overruled = in_spec.is_some() && annotation(&sources[..1], "ebb/idle").is_none();
        let auto_idle_max = member.auto_idle_max.filter(|_| !is_overruled);
        Some(Self {
            entrance: Some(function.name()),
            is_function: true,
            idle,
            auto_idle_max,
            ..member
        })
    }

    fn of_service(
        kind: Kind,
        service: &Object,
        workload: &Object,
        defaults: Option<&Object>,
    ) -> Option<Self> {
        let sources = [Some(service), Some(workload), defaults];
        let member = Self::read(kind, workload.name(), &sources)?;
        let idle =
            annotation(&sources, "ebb/idle").map_or(services::idle(service), |_| member.idle);
        Some(Self { entrance: Some(service.name()), idle, ..member })
    }

    /// An annotation is taken from the first of the `sources` that has it.
    fn read(kind: Kind, name: ObjectName, sources: &[Option<&Object>]) -> Option<Self> {
        let get = |key| annotation(sources, key);
        let is_auto = is_auto(sources);
        let max = humantime::parse_duration(get("ebb/idle-max").unwrap_or("1h")).ok()?;
        let min = idle_min(sources).filter(|&min| min <= max)?;
        let idle = match is_auto {
            true => Ok(Some(min)),
            false => get("ebb/idle").map(humantime::parse_duration).transpose(),
        };
        let needs = get("ebb/needs").unwrap_or_default().split([' ', ',']);
        Some(Self {
            kind,
            entrance: None,
            is_function: false,
            group: get("ebb/group")
                .filter(|it| !it.is_empty())
                .map_or(name.to_string(), Into::into),
            has_mistake: idle.is_err(),
            auto_idle_max: is_auto.then_some(max),
            is_observed: get("ebb/mode").map_or(Some(false), |it| {
                ["scale", "observe"].contains(&it).then_some(it == "observe")
            })?,
            idle: idle.ok().flatten().unwrap_or_default(),
            rules: get("ebb/ignore").map_or(Some(Rules::default()), Rules::read)?,
            has_waiting_page: get("ebb/waiting-page").map_or(Ok(false), str::parse).ok()?,
            hours: get("ebb/awake").map_or(Some(Hours::default()), Hours::read)?,
            awake_until: get("ebb/awake-until").map(str::parse).transpose().ok()?,
            needs: needs.filter(|it| !it.is_empty()).map(Into::into).collect(),
            needs_before_start: get("ebb/needs-before") != Some("request"),
            name,
        })
    }

    /// The members of its group, itself included.
    pub(crate) fn group<'a>(&self, all: &'a [Self]) -> impl Iterator<Item = &'a Self> + Clone {
        all.iter().filter(|it| it.group == self.group)
    }

    pub(crate) fn needs(&self, other: &Self) -> bool {
        self.group == other.group && self.needs.iter().any(|it| *it == *other.label().name)
    }

    /// The name that a scenario has for it.
    pub(crate) fn label(&self) -> &ObjectName {
        self.entrance.as_ref().unwrap_or(&self.name)
    }

    pub(crate) fn object<'a>(&self, model: &'a Model) -> Option<&'a Object> {
        model.api.get(self.kind, &self.name)
    }

    pub(crate) fn is_up(&self, model: &Model) -> bool {
        self.object(model).is_some_and(|it| is_up(self.kind, it))
    }

    /// Someone else has scaled it to zero, or has suspended it.
    pub(crate) fn is_switched_off(&self, model: &Model) -> bool {
        let has_record = |it: &Object| it.metadata.annotations.contains_key("ebb/asleep");
        !self.is_up(model)
            && !self.object(model).is_some_and(|it| self.is_function || has_record(it))
    }

    pub(crate) fn is_ready(&self, model: &Model) -> bool {
        self.is_up(model) && self.pods(model).iter().any(|pod| pod.is_ready() && !pod.doomed)
    }

    pub(crate) fn runs_a_job(&self, model: &Model) -> bool {
        self.object(model).is_some_and(|it| it.status["active"].is_array())
    }

    pub(crate) fn pods<'a>(&self, model: &'a Model) -> &'a [Pod] {
        model.fleets.get(&self.name).map_or(&[], |fleet| &fleet.pods)
    }

    fn can_be_woken(&self, all: &[Self]) -> bool {
        self.group(all).any(|it| it.entrance.is_some() || !it.hours.is_empty())
    }

    /// Whether all that it needs is in its group, and leads to no cycle.
    fn has_an_order(&self, all: &[Self], depth: usize) -> bool {
        let needed = Vec::from_iter(all.iter().filter(|it| self.needs(it)));
        depth < all.len()
            && needed.len() == self.needs.len()
            && needed.iter().all(|it| it.has_an_order(all, depth + 1))
    }
}

/// A CronJob is up while it is not suspended.
pub(crate) fn is_up(kind: Kind, workload: &Object) -> bool {
    if kind == Kind::CronJob { workload.spec["suspend"] != true } else { replicas(workload) > 0 }
}

pub(super) fn is_auto(sources: &[Option<&Object>]) -> bool {
    annotation(sources, "ebb/idle") == Some("auto")
}

pub(super) fn idle_min(sources: &[Option<&Object>]) -> Option<Duration> {
    humantime::parse_duration(annotation(sources, "ebb/idle-min").unwrap_or("30s")).ok()
}

pub(super) fn annotation<'a>(sources: &[Option<&'a Object>], key: &str) -> Option<&'a str> {
    sources.iter().flatten().find_map(|it| it.metadata.annotations.get(key)).map(String::as_str)
}
