//! Pods: how they start, fail and stop.

use std::net::{Ipv6Addr, SocketAddrV6};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Labels, Name, Object, ObjectName};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Scene, World};
use crate::fact::{Actor, Change};
use crate::scenario::{Image, PodFailure};

/// How long a process takes to exit once it is told to.
const EXIT: Duration = Duration::from_secs(1);

/// How long a pod takes to go when its drain hook is cut short.
const HURRIED_EXIT: Duration = Duration::from_secs(2);
/// A pod's id is the rest of its address.
const POD_NETWORK: u128 = 0xfd00 << 112;

static STARTING: LazyLock<Arc<Value>> = LazyLock::new(|| json!({"phase": "Pending"}).into());

pub(crate) struct Pod {
    /// The version at which it was created.
    pub(crate) id: u64,
    pub(crate) created: Time,
    pub(super) template: Rc<Template>,
    /// Absent until it has had its time to start.
    outcome: Option<Result<(), PodFailure>>,
    /// The controller has chosen it for deletion.
    pub(crate) doomed: bool,
    pub(super) terminating: bool,
    /// When it begins to accept connections, once it has started.
    pub(crate) listens_at: Option<Time>,
}

/// What the model reads of a pod template.
pub(super) struct Template {
    pub(super) owner: Name,
    pub(super) hash: u64,
    namespace: Name,
    labels: Arc<Labels>,
    image: String,
    port: Value,
    /// As much of a pod's spec as ebb is shown.
    spec: Arc<Value>,
    references: Vec<(Kind, Name)>,
    stop: Duration,
}

pub(super) enum Event {
    Start(ObjectName, u64),
    Terminate(ObjectName, u64),
    Remove(ObjectName, u64),
}

impl Pod {
    pub(crate) fn is_ready(&self) -> bool {
        self.outcome == Some(Ok(())) && !self.terminating
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.outcome != Some(Ok(())) && !self.doomed
    }

    /// Whether a connection to this port, or through the Service, would be accepted.
    pub(crate) fn listens(&self, now: Time, port: Option<u16>) -> bool {
        self.listens_at.is_some_and(|at| at <= now)
            && port.is_none_or(|port| self.template.port == port)
    }

    pub(super) fn is_behind(&self, service: &Value) -> bool {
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
    pub(super) fn read(deployment: &Object, hash: u64) -> Self {
        let (metadata, pod) =
            (&deployment.spec["template"]["metadata"], &deployment.spec["template"]["spec"]);
        let container = &pod["containers"][0];
        let mut labels = Labels::deserialize(&metadata["labels"]).unwrap_or_default();
        labels.insert("pod-template-hash".into(), format!("{hash:x}"));
        let required = |source: &Value| {
            source["name"].as_str().filter(|_| source["optional"] != true).map(Name::from)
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
            owner: deployment.metadata.uid.clone(),
            hash,
            namespace: deployment.metadata.namespace.clone(),
            labels: labels.into(),
            image: container["image"].as_str().unwrap_or_default().to_owned(),
            port: container["ports"][0]["containerPort"].clone(),
            spec: json!({"containers": [{"ports": container["ports"]}]}).into(),
            references: references.collect(),
            stop: (seconds(&container["lifecycle"]["preStop"]["sleep"]["seconds"]) + EXIT)
                .min(seconds(&pod["terminationGracePeriodSeconds"])),
        }
    }
}

impl Scene {
    /// How long a new pod of this Deployment would take to be ready, or how it would fail.
    pub(crate) fn prospect(&self, deployment: &Object) -> Result<Duration, PodFailure> {
        let template = Template::read(deployment, 0);
        self.fate(&template).map(|()| self.start_time(&template))
    }

    pub(crate) fn longest_start(&self) -> Duration {
        self.images
            .values()
            .filter_map(|image| image.start)
            .fold(self.pod_start, |longest, start| longest.max(start.0))
    }

    fn start_time(&self, template: &Template) -> Duration {
        self.images
            .get(&template.image)
            .and_then(|image| image.start)
            .map_or(self.pod_start, |start| start.0)
    }

    fn fate(&self, template: &Template) -> Result<(), PodFailure> {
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

impl World<'_> {
    pub(super) fn on_kubelet(&mut self, event: Event) {
        let (Event::Start(fleet, id) | Event::Terminate(fleet, id) | Event::Remove(fleet, id)) =
            &event;
        let (fleet, id, name) = (fleet.clone(), *id, pod_name(fleet, *id));
        let Some(mut object) = self.scene.api.get(Kind::Pod, &name).cloned() else { return };
        let pods = &self.scene.fleets[&fleet].pods;
        let index = pods.iter().position(|pod| pod.id == id).expect("a stored pod is in its fleet");
        let template = pods[index].template.clone();
        let fate = self.scene.fate(&template);
        let delay = self
            .scene
            .images
            .get(&template.image)
            .map(|image| image.listens_after.0)
            .unwrap_or_default();
        let pods = &mut self.scene.fleets.get_mut(&fleet).expect("it was just read").pods;
        let after = match event {
            Event::Start(..)
                if pods[index].terminating
                    || pods[index].is_ready()
                    || pods[index].outcome == Some(fate) =>
            {
                return;
            }
            Event::Terminate(..) if pods[index].terminating => return,
            Event::Start(..) => {
                pods[index].outcome = Some(fate);
                if fate == Err(PodFailure::MissingVolume) {
                    self.scene.api.pod_events.insert(name.name.clone(), failed_mount());
                } else {
                    self.scene.api.pod_events.remove(&name.name);
                }
                pods[index].listens_at = fate.ok().map(|()| self.scene.now + delay);
                object.status = fate.map_or_else(
                    |failure| failure_status(failure, &template).into(),
                    |()| json!({"phase": "Running", "podIP": Ipv6Addr::from(POD_NETWORK | u128::from(id)), "conditions": [{"type": "Ready", "status": "True"}]}).into(),
                );
                Some(object)
            }
            Event::Terminate(..) => {
                pods[index].terminating = true;
                let stop = if pods[index].outcome == Some(Ok(())) { template.stop } else { EXIT };
                self.after(stop, Event::Remove(fleet.clone(), id));
                object.metadata.deletion_timestamp = Some(self.scene.api.stamp());
                Some(object)
            }
            Event::Remove(..) => {
                pods.remove(index);
                self.scene.api.pod_events.remove(&name.name);
                None
            }
        };
        self.sync_soon(&fleet);
        self.write(Actor::Cluster, |api| _ = api.store(Kind::Pod, name, after));
    }

    pub(super) fn create_pod(&mut self, fleet: &ObjectName, template: Rc<Template>) {
        let (id, mut object) = (self.scene.api.version().0 + 1, Object::default());
        let name = pod_name(fleet, id);
        (object.metadata.namespace, object.metadata.name) =
            (name.namespace.clone(), name.name.clone());
        (object.metadata.uid, object.metadata.creation_timestamp) =
            (name.name.clone(), Some(self.scene.api.stamp()));
        (object.metadata.labels, object.status) = (template.labels.clone(), STARTING.clone());
        object.spec = template.spec.clone();
        self.after(self.scene.start_time(&template), Event::Start(fleet.clone(), id));
        let pod = Pod {
            id,
            created: self.scene.now,
            template,
            outcome: None,
            doomed: false,
            terminating: false,
            listens_at: None,
        };
        self.scene.fleets.entry(fleet.clone()).or_default().pods.push(pod);
        self.write(Actor::Cluster, |api| _ = api.store(Kind::Pod, name, Some(object)));
    }

    /// As when its node dies.
    pub(super) fn kill_pod(&mut self, function: &ObjectName) {
        let name = self.resolve(Kind::Pod, function);
        let Some(fleet) = self.scene.fleets.get_mut(&name) else { return };
        let Some(index) = fleet.pods.iter().position(|pod| !pod.terminating) else { return };
        let pod = pod_name(&name, fleet.pods.remove(index).id);
        self.sync_soon(&name);
        self.write(Actor::User, |api| _ = api.store(Kind::Pod, pod, None));
    }

    pub(super) fn set_image(&mut self, name: &str, image: Image) {
        self.scene.images.insert(name.to_owned(), image);
        self.retry_failed_pods();
    }

    /// ebb has deleted a pod with a short grace period, before the ReplicaSet did.
    fn hurry(&mut self, pod: &ObjectName) {
        let Some((fleet, id)) = pod.name.rsplit_once('-') else { return };
        let name = ObjectName::new(pod.namespace.clone(), fleet);
        let mut pods = self.scene.fleets.get_mut(&name).into_iter().flat_map(|it| &mut it.pods);
        let Some(pod) = pods.find(|pod| id.parse() == Ok(pod.id)) else { return };
        (pod.doomed, pod.terminating) = (true, true);
        let removal = Event::Remove(name.clone(), pod.id);
        self.after(HURRIED_EXIT, removal);
        self.sync_soon(&name);
    }

    pub(super) fn notify_kubelet(&mut self, change: &Change, by: Actor) {
        if change.kind == Kind::Pod && matches!(by, Actor::Ebb | Actor::DeadEbb) {
            self.hurry(&change.name);
        }
        if matches!(change.kind, Kind::Secret | Kind::ConfigMap) && change.before.is_none() {
            self.retry_failed_pods();
        }
    }

    fn retry_failed_pods(&mut self) {
        for (name, fleet) in &self.scene.fleets {
            for pod in fleet.pods.iter().filter(|pod| matches!(pod.outcome, Some(Err(_)))) {
                self.agenda.add(
                    self.scene.now + self.scene.start_time(&pod.template),
                    Event::Start(name.clone(), pod.id),
                );
            }
        }
    }
}

/// The id and the port of the pod at an address, unless it is a Service's.
pub(crate) fn pod_at(address: &str) -> Option<(u64, u16)> {
    let address: SocketAddrV6 = address.parse().ok()?;
    Some(((u128::from(*address.ip()) ^ POD_NETWORK).try_into().ok()?, address.port()))
}

fn pod_name(fleet: &ObjectName, id: u64) -> ObjectName {
    ObjectName::new(fleet.namespace.clone(), format!("{}-{id}", fleet.name))
}

fn failed_mount() -> Object {
    let mut event = Object::default();
    let message = r#"MountVolume.SetUp failed for volume "keys" : secret "keys" not found"#;
    event.status = json!({"reason": "FailedMount", "message": message}).into();
    event
}

fn failure_status(failure: PodFailure, template: &Template) -> Value {
    let (reason, message) = match failure {
        PodFailure::ImagePull => ("ImagePullBackOff", "not found"),
        PodFailure::CrashLoop => ("CrashLoopBackOff", "back-off restarting the container"),
        PodFailure::MissingReference => {
            ("CreateContainerConfigError", "a Secret or ConfigMap is not found")
        }
        PodFailure::BusyRegistry => ("ErrImagePull", "pull QPS exceeded"),
        PodFailure::MissingVolume => ("ContainerCreating", ""),
        PodFailure::ProbeFailing => {
            return json!({"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]});
        }
        PodFailure::Unschedulable => {
            return json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": "no node has room"}]});
        }
    };
    let (state, last) = (
        json!({"waiting": {"reason": reason, "message": message}}),
        json!({"terminated": {"exitCode": 1, "reason": "Error"}}),
    );
    json!({"phase": "Pending", "containerStatuses": [{"name": "app", "image": template.image, "state": state, "lastState": last}]})
}
