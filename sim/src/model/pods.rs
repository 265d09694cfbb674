//! The modelled pods, and what the controllers and the kubelet keep in memory about them.

use std::net::SocketAddrV6;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Labels, Name, Object, ObjectName};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Model;
use crate::scenario::{Image, PodFailure};

/// How long a process takes to exit once it is told to.
pub(crate) const EXIT: Duration = Duration::from_secs(1);
/// Of its ready pods, a ReplicaSet removes the one with the lowest value first.
pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A pod's address is this prefix, followed by the pod's id.
pub(crate) const POD_NETWORK: u128 = 0xfd00 << 112;

/// The pods under one Deployment's name.
#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) pods: Vec<Pod>,
    /// Whether the controller has something to catch up on.
    pub(crate) sync_pending: bool,
    pub(crate) template: Option<Rc<Template>>,
    pub(crate) autoscaler: Autoscaler,
}

#[derive(Default)]
pub(crate) struct Autoscaler {
    pub(crate) load: u64,
    /// Since when fewer pods would have done. It scales down only after a whole window of that.
    pub(crate) surplus_since: Option<Time>,
    pub(crate) pending: bool,
}

pub(crate) struct Pod {
    /// The version at which it was created.
    pub(crate) id: u64,
    /// A StatefulSet numbers its pods, and uses their names again.
    pub(crate) ordinal: Option<usize>,
    pub(crate) created: Time,
    pub(crate) template: Rc<Template>,
    /// Absent until it has had its time to start.
    pub(crate) outcome: Option<Result<(), PodFailure>>,
    /// The controller has chosen it for deletion.
    pub(crate) doomed: bool,
    pub(crate) terminating: bool,
    /// Its deletion cost, as far as the controller has heard of it.
    pub(crate) cost: i32,
    /// When it begins to accept connections, once it has started.
    pub(crate) listens_at: Option<Time>,
    /// When it begins to pass its probes. This is set only if the kubelet learns of that later.
    pub(crate) healthy_at: Option<Time>,
}

/// What the model reads of a pod template.
pub(crate) struct Template {
    pub(crate) kind: Kind,
    pub(crate) owner: Name,
    pub(crate) hash: u64,
    namespace: Name,
    pub(crate) labels: Arc<Labels>,
    pub(crate) image: String,
    port: Value,
    /// The ports of all of its containers.
    ports: Vec<Value>,
    /// As much of a pod's spec as ebb is shown.
    pub(crate) spec: Arc<Value>,
    references: Vec<(Kind, Name)>,
    pub(crate) stop: Duration,
}

impl Pod {
    pub(crate) fn is_ready(&self) -> bool {
        self.outcome == Some(Ok(())) && !self.terminating
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.outcome != Some(Ok(())) && !self.doomed
    }

    /// Whether it passes its probes, which the kubelet may have yet to find out.
    pub(crate) fn is_healthy(&self, now: Time) -> bool {
        self.is_ready() || (self.healthy_at.is_some_and(|at| at <= now) && !self.terminating)
    }

    /// Whether a connection to this port, or through the Service, would be accepted.
    pub(crate) fn listens(&self, now: Time, port: Option<u16>) -> bool {
        self.listens_at.is_some_and(|at| at <= now)
            && port
                .is_none_or(|port| self.template.ports.iter().any(|it| it["containerPort"] == port))
    }

    pub(crate) fn is_behind(&self, service: &Value) -> bool {
        let selects = |(key, value): (&String, &Value)| {
            self.template.labels.get(key).is_some_and(|label| value == label)
        };
        let forwards =
            |port: &Value| port["port"] == 80 && port["targetPort"] == self.template.port;
        service["selector"].as_object().is_some_and(|selector| selector.iter().all(selects))
            && service["ports"].as_array().is_some_and(|ports| ports.iter().any(forwards))
    }
}

impl Template {
    /// The number of a Service's target port on these pods.
    pub(crate) fn number_of(&self, target: &Value) -> Option<u16> {
        let named = self.ports.iter().find(|port| port["name"] == *target);
        u16::deserialize(named.map_or(target, |port| &port["containerPort"])).ok()
    }

    pub(crate) fn read(kind: Kind, deployment: &Object, hash: u64) -> Self {
        let metadata = &deployment.spec["template"]["metadata"];
        let pod = &deployment.spec["template"]["spec"];
        let container = &pod["containers"][0];
        let mut labels = Labels::deserialize(&metadata["labels"]).unwrap_or_default();
        let key = if kind == Kind::StatefulSet {
            "controller-revision-hash"
        } else {
            "pod-template-hash"
        };
        labels.insert(key.into(), format!("{hash:x}"));
        let containers = || pod["containers"].as_array().into_iter().flatten();
        let required = |source: &Value| {
            if source["optional"] == true { None } else { source["name"].as_str().map(Name::from) }
        };
        let references =
            container["envFrom"].as_array().into_iter().flatten().filter_map(|source| {
                let secret = required(&source["secretRef"]).map(|name| (Kind::Secret, name));
                secret.or_else(|| {
                    required(&source["configMapRef"]).map(|name| (Kind::ConfigMap, name))
                })
            });
        let seconds =
            |value: &Value| Duration::from_secs(value.as_u64().unwrap_or(0).min(u32::MAX.into()));
        Self {
            kind,
            ports: containers()
                .filter_map(|it| it["ports"].as_array())
                .flatten()
                .cloned()
                .collect(),
            owner: deployment.metadata.uid.clone(),
            hash,
            namespace: deployment.metadata.namespace.clone(),
            labels: labels.into(),
            image: container["image"].as_str().unwrap_or_default().to_owned(),
            port: container["ports"][0]["containerPort"].clone(),
            spec: shown_spec(pod).into(),
            references: references.collect(),
            stop: (seconds(&container["lifecycle"]["preStop"]["sleep"]["seconds"]) + EXIT)
                .min(seconds(&pod["terminationGracePeriodSeconds"])),
        }
    }
}

/// A pod's ports, and what says when it is ready.
fn shown_spec(pod: &Value) -> Value {
    let container = |it: &Value| match it.get("readinessProbe") {
        Some(probe) => {
            json!({"name": it["name"].as_str().unwrap_or_default(), "ports": it["ports"], "readinessProbe": probe})
        }
        None => json!({"name": it["name"].as_str().unwrap_or_default(), "ports": it["ports"]}),
    };
    let containers = pod["containers"].as_array().into_iter().flatten().map(container);
    let mut shown = json!({"containers": Vec::from_iter(containers)});
    if let Some(gates) = pod.get("readinessGates") {
        shown["readinessGates"] = gates.clone();
    }
    shown
}

impl Model {
    /// That pod, after the name of its workload.
    pub(crate) fn pod_with_id(&self, id: u64) -> Option<(&ObjectName, &Pod)> {
        let workload = self.pod_owners.get(&id)?;
        Some((workload, self.fleets.get(workload)?.pods.iter().find(|it| it.id == id)?))
    }

    /// A pod of a Deployment, after the name of that Deployment.
    pub(crate) fn pod_named(&mut self, pod: &ObjectName) -> Option<(ObjectName, &mut Pod)> {
        let (fleet, id) = pod.name.rsplit_once('-')?;
        let name = ObjectName::new(pod.namespace.clone(), fleet);
        let pod =
            self.fleets.get_mut(&name)?.pods.iter_mut().find(|pod| id.parse() == Ok(pod.id))?;
        Some((name, pod))
    }

    /// How long a new pod of this Deployment would take to be ready, or how it would fail.
    pub(crate) fn prospect(&self, deployment: &Object) -> Result<Duration, PodFailure> {
        let template = Template::read(Kind::Deployment, deployment, 0);
        let probing = self.images.get(&template.image).map(Image::until_ready).unwrap_or_default();
        self.fate(&template).map(|()| self.start_time(&template) + probing)
    }

    pub(crate) fn longest_start(&self) -> Duration {
        let until_ready =
            |it: &Image| it.start.map_or(self.pod_start, |start| start.0) + it.until_ready();
        self.images.values().map(until_ready).fold(self.pod_start, Duration::max)
    }

    pub(crate) fn start_time(&self, template: &Template) -> Duration {
        self.images
            .get(&template.image)
            .and_then(|image| image.start)
            .map_or(self.pod_start, |start| start.0)
    }

    pub(crate) fn fate(&self, template: &Template) -> Result<(), PodFailure> {
        let exists = |(kind, name): &(Kind, Name)| {
            self.api
                .get(*kind, &ObjectName::new(template.namespace.clone(), name.clone()))
                .is_some()
        };
        match self.images.get(&template.image).and_then(|image| image.fails) {
            Some(failure) => Err(failure),
            None if template.references.iter().all(exists) => Ok(()),
            None => Err(PodFailure::MissingReference),
        }
    }
}

/// The id and the port of the pod at an address, unless it is a Service's.
pub(crate) fn pod_at(address: &str) -> Option<(u64, u16)> {
    let address: SocketAddrV6 = address.parse().ok()?;
    Some(((u128::from(*address.ip()) ^ POD_NETWORK).try_into().ok()?, address.port()))
}
