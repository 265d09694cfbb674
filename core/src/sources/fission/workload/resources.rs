//! A Function and its Service, Deployment and HPA: what is wanted, what exists, and how the two differ.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::condition::Conditions;
use super::tasks::{Task, Tasks};
use crate::api::{Kind, LEASE_LABEL, Name, Object, ObjectName, Version};
use crate::context::Context;
use crate::kube::Freshness;
use crate::policy::{Annotations, IdleBounds, Settings};
use crate::routing::{Endpoints, PreferredPorts};
use crate::scaler::Policy;
use crate::sources::fission::identity::{self, Identity};
use crate::sources::fission::objects::{Builder, Repair, Revisions};
use crate::sources::fission::observed::{Autoscaler, Deployment, Managed, Service};
use crate::sources::fission::spec::{Blueprint, Reference, Spec, UNREADABLE_POLICY};
use crate::sources::pods::Controller;
use crate::{Cause, Config, LeaseState, Reason};

pub(super) const PROTOCOL: &str = "ebb/protocol";

pub(in crate::sources::fission) struct Resources {
    /// The name that the Service, the Deployment and the HPA share.
    pub(in crate::sources::fission) name: ObjectName,
    /// The Service's host name.
    pub(in crate::sources::fission) address: Name,
    /// The Function that these objects are for. This is `None` if there is no such Function, and the
    /// objects' labels do not name one that would give them this name. ebb then leaves them alone.
    pub(in crate::sources::fission) identity: Option<Identity>,
    /// Objects that have no Function are orphans, and are deleted.
    pub(in crate::sources::fission) function: Option<Function>,
    pub(super) service: Option<Service>,
    pub(super) deployment: Option<Deployment>,
    pub(super) autoscaler: Option<Autoscaler>,
    /// The port of the pods that the Service should lead to.
    pub(in crate::sources::fission) port: Option<u16>,
    /// The Deployment should have the last template that served, because the Function's own has failed.
    pub(super) wants_previous_template: bool,
    /// A direct read has shown that the Function is gone, or that it no longer wants these objects.
    pub(super) is_confirmed_orphan: bool,
    /// The Function has been read directly since its Deployment was seen to be built from this version of it.
    pub(super) checked_build: Version,
    /// Its objects have been [read ahead of the first lists](crate::sources::fission::direct_reads).
    pub(in crate::sources::fission) was_read_directly: bool,
    pub(super) tasks: Tasks,
}

pub(in crate::sources::fission) struct Function {
    pub(in crate::sources::fission) spec: Spec,
    pub(super) version: Version,
    pub(super) generation: u64,
    pub(super) references: References,
    pub(super) lease_state: LeaseState,
    /// ebb has deleted it because its lease has ended, and the watch has yet to show that.
    pub(super) is_released: bool,
    pub(super) conditions: Conditions,
    annotations: Option<Arc<Annotations>>,
    /// Whether the spec has an `idletimeout`, which then goes before a namespace's default.
    has_idle_time: bool,
    /// The seconds of `ebb/idle`, on the Function or on its namespace.
    idle_seconds: Option<u32>,
}

/// The state of a Function's Secrets and ConfigMaps. An index is into [`Spec::references`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum References {
    Present {
        version_sum: u128,
    },
    /// The watch lacks this one, but the watch may only be behind.
    Unseen(usize),
    /// A direct read has shown that this one does not exist.
    Missing(usize),
}

impl Resources {
    pub(super) fn new(name: ObjectName, config: &Config) -> Self {
        Self {
            address: identity::address(&name, config),
            name,
            identity: None,
            function: None,
            service: None,
            deployment: None,
            autoscaler: None,
            port: None,
            wants_previous_template: false,
            is_confirmed_orphan: false,
            checked_build: Version::default(),
            was_read_directly: false,
            tasks: Tasks::default(),
        }
    }

    /// The name under which the workload is reported.
    pub(in crate::sources::fission) fn function_name(&self) -> &ObjectName {
        self.identity.as_ref().map_or(&self.name, |identity| &identity.function)
    }

    /// Whether this is the Function that a caller means, who may or may not know its UID.
    pub(in crate::sources::fission) fn has_uid(&self, uid: Option<&Name>) -> bool {
        self.identity.as_ref().is_some_and(|identity| uid.is_none_or(|uid| *uid == identity.uid))
    }

    /// The lease that the Function is tied to. An undecodable Function is never touched, so it has none.
    pub(in crate::sources::fission) fn lease(&self) -> Option<&str> {
        let spec = &self.function.as_ref()?.spec;
        let lease = spec.labels.get(LEASE_LABEL)?;
        (spec.policy.is_some() && !lease.is_empty()).then_some(lease)
    }

    /// An invalid Function keeps the minimum that was last applied.
    pub(in crate::sources::fission) fn policy(&self) -> Policy {
        let Some(Function { spec: Spec { policy: Some(policy), .. }, idle_seconds, .. }) =
            &self.function
        else {
            return UNREADABLE_POLICY;
        };
        let idle = idle_seconds.map_or(policy.idle, |seconds| Duration::from_secs(seconds.into()));
        let policy = Policy { idle, ..*policy };
        if self.blueprint().is_some() {
            return policy;
        }
        let on_deployment = self.deployment.as_ref().and_then(|it| it.applied_min_scale);
        let on_autoscaler = self.autoscaler.as_ref().and_then(|it| it.applied_min_scale);
        // Both have one if an edit was only half applied. Above the HPA's, ebb and the HPA would undo each other for ever.
        match on_deployment.into_iter().chain(on_autoscaler).min() {
            Some(min_scale) => Policy { min_scale, scales_down: true, ..policy },
            None => Policy {
                min_scale: 0,
                scales_down: policy.scales_down && policy.min_scale == 0,
                ..policy
            },
        }
    }

    /// The annotations that mean the same on every kind of workload.
    pub(in crate::sources::fission) fn settings<'a>(&'a self, cx: &'a Context) -> Settings<'a> {
        let own = self.function.as_ref().and_then(|function| function.annotations.as_deref());
        cx.defaults.settings(&self.function_name().namespace, own)
    }

    pub(super) fn idle_bounds(&self, cx: &Context) -> Option<IdleBounds> {
        self.settings(cx).idle_bounds(self.function.as_ref()?.has_idle_time)
    }

    pub(super) fn update_idle_time(&mut self, cx: &Context) {
        let in_spec =
            self.function.as_ref().filter(|it| it.has_idle_time).and_then(|it| it.spec.policy);
        let idle = self.settings(cx).idle_or(in_spec.map(|policy| policy.idle));
        if let Some(function) = &mut self.function {
            function.idle_seconds =
                idle.and_then(|it| (it.as_millis().div_ceil(1000)).try_into().ok());
        }
    }

    pub(in crate::sources::fission) fn replicas(&self) -> u32 {
        self.controller().map_or(0, |controller| controller.replicas)
    }

    pub(in crate::sources::fission) fn deployment_version(&self) -> Version {
        self.deployment.as_ref().map(|it| it.managed.version).unwrap_or_default()
    }

    pub(in crate::sources::fission) fn preferred_ports(&self) -> PreferredPorts {
        [self.deployment.as_ref().and_then(|it| it.port), self.port]
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.function.as_ref()?.spec.annotations.get(key).map(String::as_str)
    }

    /// Whether another leader has built the Deployment from a newer Function than the watch has shown. A
    /// Deployment from a backup can claim that wrongly, so a direct read settles it.
    pub(super) fn may_lag_its_deployment(&self) -> bool {
        let (Some(function), Some(deployment)) = (&self.function, &self.deployment) else {
            return false;
        };
        deployment.built_from > function.version && deployment.built_from != self.checked_build
    }

    pub(super) fn wants_h2c(&self) -> bool {
        self.annotation(PROTOCOL) == Some("h2c")
    }

    pub(super) fn controller(&self) -> Option<&Controller> {
        self.deployment.as_ref().map(|deployment| &deployment.controller)
    }

    /// The Deployment, unless it is being deleted.
    pub(super) fn live_deployment(&self) -> Option<&Deployment> {
        self.deployment.as_ref().filter(|deployment| !deployment.managed.deleting)
    }

    pub(super) fn has_objects(&self) -> bool {
        self.service.is_some() || self.deployment.is_some() || self.autoscaler.is_some()
    }

    pub(super) fn revisions(&self) -> Option<&Revisions> {
        self.deployment.as_ref()?.revisions.as_deref()
    }

    /// What the objects are built from, if the Function is valid.
    pub(super) fn blueprint(&self) -> Option<&Blueprint> {
        self.function.as_ref()?.spec.blueprint.as_ref().ok()
    }

    pub(super) fn is_decodable(&self) -> bool {
        self.function.as_ref().is_some_and(|function| function.spec.policy.is_some())
    }

    /// The sum of the versions of the Function's Secrets and ConfigMaps, if all of them exist.
    pub(super) fn references_sum(&self) -> Option<u128> {
        match self.function.as_ref()?.references {
            References::Present { version_sum } => Some(version_sum),
            References::Unseen(_) | References::Missing(_) => None,
        }
    }

    /// Whether a pod template can be made from the Function.
    pub(super) fn is_buildable(&self) -> bool {
        self.blueprint().is_some() && self.references_sum().is_some()
    }

    /// What is wrong with the Function itself.
    pub(super) fn spec_fault(&self) -> Option<Cause> {
        let function = self.function.as_ref()?;
        match (&function.spec.blueprint, function.references) {
            (Err(cause), _) => Some(cause.clone()),
            (Ok(blueprint), References::Missing(index)) => {
                let Reference { kind, name, .. } = &blueprint.references[index];
                let namespace = &self.function_name().namespace;
                Some(Cause::new(
                    Reason::MissingReference,
                    format!("{kind} {name} does not exist in {namespace}"),
                ))
            }
            (Ok(_), _) => None,
        }
    }

    /// The watches that a function cannot be served without, each as a kind and a namespace.
    pub(super) fn essential_watches(&self) -> [(Kind, &str); 4] {
        let of_function = &*self.function_name().namespace;
        let of_objects = &*self.name.namespace;
        [
            (Kind::Function, of_function),
            (Kind::Service, of_objects),
            (Kind::Deployment, of_objects),
            (Kind::Pod, of_objects),
        ]
    }

    /// The freshness of the least fresh essential watch, or of the one that says that the namespace is served.
    pub(super) fn freshness(&self, cx: &Context) -> Freshness {
        let least = if self.was_read_directly { Freshness::Stale } else { Freshness::Unlisted };
        let all = self.essential_watches().map(|(kind, at)| cx.kube.freshness(kind, at).max(least));
        let of_membership = cx.namespaces.freshness(&cx.kube, &self.function_name().namespace);
        all.into_iter().fold(of_membership, Freshness::min)
    }

    /// Whether the first list of an essential kind has neither arrived nor failed.
    pub(in crate::sources::fission) fn awaits_first_lists(&self, cx: &Context) -> bool {
        self.essential_watches().into_iter().any(|(kind, at)| cx.kube.is_listing(kind, at))
    }

    pub(super) fn autoscaler_freshness(&self, cx: &Context) -> Freshness {
        cx.kube.freshness(Kind::HorizontalPodAutoscaler, &self.name.namespace)
    }

    /// Whether more could be done for the function once some watch has caught up.
    pub(in crate::sources::fission) fn awaits_a_watch(&self, cx: &Context) -> bool {
        self.freshness(cx).min(self.autoscaler_freshness(cx)) < Freshness::Current
            || (self.function.is_some() && self.references_sum().is_none())
    }

    /// The object that a task writes, if it is one of the three and exists.
    pub(super) fn managed(&self, task: Task) -> Option<&Managed> {
        match task {
            Task::Service => self.service.as_ref().map(|it| &it.managed),
            Task::Revisions | Task::Deployment | Task::Scale | Task::History => {
                self.deployment.as_ref().map(|it| &it.managed)
            }
            Task::Autoscaler => self.autoscaler.as_ref().map(|it| &it.managed),
            Task::Function | Task::Reference | Task::Event => None,
        }
    }

    pub(super) fn managed_mut(&mut self, task: Task) -> Option<&mut Managed> {
        match task {
            Task::Service => self.service.as_mut().map(|it| &mut it.managed),
            Task::Revisions | Task::Deployment | Task::Scale | Task::History => {
                self.deployment.as_mut().map(|it| &mut it.managed)
            }
            Task::Autoscaler => self.autoscaler.as_mut().map(|it| &mut it.managed),
            Task::Function | Task::Reference | Task::Event => None,
        }
    }

    pub(super) fn version_of(&self, task: Task) -> Option<Version> {
        match task {
            Task::Function => self.function.as_ref().map(|function| function.version),
            _ => self.managed(task).map(|object| object.version),
        }
    }

    /// The kind and the name of the object that a task's request is about.
    pub(super) fn subject_of(&self, task: Task) -> Option<(Kind, ObjectName)> {
        Some(match task {
            Task::Service => (Kind::Service, self.name.clone()),
            Task::Revisions | Task::Deployment | Task::Scale | Task::History => {
                (Kind::Deployment, self.name.clone())
            }
            Task::Autoscaler => (Kind::HorizontalPodAutoscaler, self.name.clone()),
            Task::Function => (Kind::Function, self.function_name().clone()),
            Task::Event => (Kind::Event, self.function_name().clone()),
            Task::Reference => {
                let Reference { kind, name, .. } = self.unseen_reference()?;
                (*kind, ObjectName::new(self.function_name().namespace.clone(), name.clone()))
            }
        })
    }

    pub(super) fn unseen_reference(&self) -> Option<&Reference> {
        let function = self.function.as_ref()?;
        let References::Unseen(index) = function.references else { return None };
        function.spec.references().get(index)
    }

    pub(super) fn builder<'a>(&'a self, config: &'a Config) -> Option<Builder<'a>> {
        let function = self.function.as_ref()?;
        let mut deployment =
            self.managed(Task::Deployment).map(|it| it.content.unpack()).unwrap_or_default();
        let selector = deployment.pointer_mut("/spec/selector/matchLabels").map(Value::take);
        Some(Builder {
            config,
            identity: self.identity.as_ref()?,
            workload: &self.name,
            spec: &function.spec,
            function_version: function.version,
            references: self.references_sum(),
            selector: selector.filter(Value::is_object),
            port: self.port?,
            fallback: if self.wants_previous_template {
                self.revisions().map(Revisions::previous)
            } else {
                None
            },
        })
    }

    /// The patch that would bring a task's object in line, if it differs from what is wanted.
    pub(super) fn repair(&self, task: Task, config: &Config) -> Option<Repair> {
        let object = self.managed(task)?;
        let (kind, _) = self.subject_of(task)?;
        self.builder(config)?.repair(kind, &object.content.unpack(), object.version)
    }

    /// Whether a task's object is as it is wanted. The answer is kept until either side changes.
    pub(super) fn compare(&mut self, task: Task, config: &Config) -> bool {
        let matches =
            self.tasks[task].matches.unwrap_or_else(|| self.repair(task, config).is_none());
        self.tasks[task].matches = Some(matches);
        matches
    }

    pub(super) fn set_function(&mut self, object: &Object, spec: Spec, conditions: Conditions) {
        let lease_before = self.lease().map(str::to_owned);
        let before = self.function.take();
        if before.as_ref().is_none_or(|before| before.spec != spec) {
            self.tasks.wanted_changed();
        }
        let references = match &before {
            Some(before) if before.spec.references() == spec.references() => before.references,
            _ => References::Unseen(0),
        };
        self.is_confirmed_orphan = false;
        self.function = Some(Function {
            spec,
            version: object.metadata.resource_version,
            generation: object.metadata.generation,
            references,
            lease_state: LeaseState::Unsure,
            is_released: false,
            conditions,
            annotations: Annotations::read(Kind::Function, &object.metadata),
            has_idle_time: !object.spec["idletimeout"].is_null(),
            idle_seconds: before.as_ref().and_then(|before| before.idle_seconds),
        });
        let has_same_lease = lease_before.is_some() && self.lease() == lease_before.as_deref();
        if has_same_lease && let Some((function, before)) = self.function.as_mut().zip(before) {
            function.lease_state = before.lease_state;
        }
    }

    pub(super) fn remove_function(&mut self) {
        self.function = None;
        self.was_read_directly = false;
        self.is_confirmed_orphan = false;
        self.tasks.wanted_changed();
    }

    /// Looks the Function's Secrets and ConfigMaps up in the store.
    pub(super) fn update_references(&mut self, cx: &Context) {
        let namespace = self.function_name().namespace.clone();
        let Some(function) = &mut self.function else { return };
        let mut all = function.spec.references().iter().enumerate();
        let sum = all.try_fold(0, |sum, (index, Reference { kind, name, optional })| {
            match cx.kube.version(*kind, &ObjectName::new(namespace.clone(), name.clone())) {
                Some(version) => Ok(sum + u128::from(version.0)),
                None if *optional && cx.kube.freshness(*kind, &namespace) > Freshness::Unlisted => {
                    Ok(sum)
                }
                None => Err(index),
            }
        });
        let references = match sum {
            Ok(version_sum) => References::Present { version_sum },
            Err(index) if function.references == References::Missing(index) => return,
            Err(index) => References::Unseen(index),
        };
        if std::mem::replace(&mut function.references, references) != references {
            self.tasks.wanted_changed();
        }
    }

    /// The Service follows the pods, and not the Function. It leads to the port that more ready pods
    /// have, so an edit of the port that cannot roll out cuts nobody off.
    pub(super) fn update_port(&mut self, endpoints: &Endpoints) {
        let in_function = self.blueprint().map(|blueprint| blueprint.pod.port);
        let port = match &self.deployment {
            None => in_function,
            Some(deployment) => {
                let in_service = self.service.as_ref().and_then(|service| service.target_port);
                let wanted = deployment.port.or(in_function);
                if deployment.controller.is_rolling() {
                    let in_pods = endpoints.ready().find_map(|pod| pod.ports.first().copied());
                    // Of candidates with equally many pods, the last one wins.
                    let candidates = [in_pods, in_service, wanted].into_iter().flatten();
                    candidates.max_by_key(|port| {
                        endpoints.ready().filter(|pod| pod.ports.contains(port)).count()
                    })
                } else {
                    wanted.or(in_service)
                }
            }
        };
        if std::mem::replace(&mut self.port, port) != port {
            self.tasks[Task::Service].wanted_changed();
        }
    }
}
