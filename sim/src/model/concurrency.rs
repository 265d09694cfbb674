//! Works out, without ebb's help, which workloads ask to be scaled on their requests.

use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};

use super::fact::replicas;
use super::members::{annotation, idle_min, is_auto};
use super::{Model, Pod, services};

/// A workload with `ebb/concurrency` or `ebb/concurrency-limit`, and a maximum.
#[derive(Clone)]
pub(crate) struct Scaled {
    kind: Kind,
    /// Its Deployment or StatefulSet.
    pub(crate) name: ObjectName,
    /// Its Function or its Service.
    pub(crate) entrance: ObjectName,
    target: u64,
    pub(crate) limit: Option<u64>,
    /// The fewest pods that it has while it is awake.
    pub(crate) min: u64,
    /// A Function with a `MinScale` keeps that many pods when it sleeps.
    pub(crate) sleeps_at: u64,
    /// With `ebb/idle: auto`, the lower bound of its idle time.
    pub(crate) auto_idle_min: Option<Duration>,
    pub(crate) max: u64,
    pub(crate) delay: Duration,
    /// Someone else's HPA has the same target.
    pub(crate) has_rival: bool,
}

impl Model {
    /// Follows a change to an object that may bear on how workloads are scaled.
    pub(crate) fn update_scaled(&mut self) {
        let functions = self.api.all(Kind::Function).filter_map(|it| Scaled::of_function(self, it));
        let existing = services::all(self).filter_map(|it| Scaled::of_service(self, it));
        self.scaled = functions.chain(existing).collect();
        self.ever_scaled.extend(self.scaled.iter().map(|it| it.name.clone()));
    }

    pub(crate) fn scaled(&self, workload: &ObjectName) -> Option<&Scaled> {
        self.scaled.iter().find(|it| it.name == *workload)
    }
}

impl Scaled {
    fn of_function(model: &Model, function: &Object) -> Option<Self> {
        let strategy = &function.spec["InvokeStrategy"]["ExecutionStrategy"];
        let sleeps_at = strategy["MinScale"].as_u64().unwrap_or(0);
        let min = sleeps_at.max(1);
        let max = strategy["MaxScale"].as_u64().unwrap_or(0).max(min);
        let workload = (Kind::Deployment, model.workload_of(function));
        Some(Self { min, sleeps_at, ..Self::read(model, function, workload, Some(max))? })
    }

    fn of_service(model: &Model, service: &Object) -> Option<Self> {
        let in_front_of = |kind| {
            let workload = model.api.all(kind).find(|it| services::is_way_in(service, it))?;
            Some((kind, workload.name()))
        };
        services::label(service).filter(|&it| it == "true")?;
        let workload = [Kind::Deployment, Kind::StatefulSet].into_iter().find_map(in_front_of)?;
        Self::read(model, service, workload, None)
    }

    fn read(
        model: &Model,
        entrance: &Object,
        (kind, name): (Kind, ObjectName),
        max_in_spec: Option<u64>,
    ) -> Option<Self> {
        let namespace = &entrance.metadata.namespace;
        let own_name = ObjectName::new(namespace.clone(), namespace.clone());
        let sources =
            [Some(entrance), model.api.get(kind, &name), model.api.get(Kind::Namespace, &own_name)];
        if annotation(&sources, "ebb/mode") == Some("observe") {
            return None;
        }
        let count = |sources, key| annotation(sources, key)?.parse::<u64>().ok();
        let limit = count(&sources[..], "ebb/concurrency-limit");
        let max = count(&sources[..2], "ebb/max-replicas").or(max_in_spec);
        let max = max.or(count(&sources[..], "ebb/max-replicas"))?;
        let delay = annotation(&sources, "ebb/scale-down-delay").unwrap_or("30s");
        let is_rival = |it: &Object| {
            it.metadata.namespace == name.namespace
                && it.spec["scaleTargetRef"]["name"] == *name.name
                && !services::is_a_functions(it)
        };
        Some(Self {
            kind,
            entrance: entrance.name(),
            target: count(&sources[..], "ebb/concurrency").into_iter().chain(limit).min()?,
            limit,
            min: count(&sources[..], "ebb/min-replicas").unwrap_or(1).min(max),
            sleeps_at: 0,
            auto_idle_min: idle_min(&sources).filter(|_| is_auto(&sources)),
            max,
            delay: humantime::parse_duration(delay).ok()?,
            has_rival: model.api.all(Kind::HorizontalPodAutoscaler).any(is_rival),
            name,
        })
    }

    pub(crate) fn pods_for(&self, requests: usize) -> u64 {
        (requests as u64).div_ceil(self.target.max(1)).min(self.max)
    }

    pub(crate) fn replicas(&self, model: &Model) -> u64 {
        model.api.get(self.kind, &self.name).map_or(0, replicas)
    }

    pub(crate) fn pods<'a>(&self, model: &'a Model) -> &'a [Pod] {
        model.fleets.get(&self.name).map_or(&[], |fleet| &fleet.pods)
    }
}
