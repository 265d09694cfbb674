//! The kubelet, which starts pods, lets them fail as the scenario says, and stops them.

use std::net::Ipv6Addr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ebb_core::api::{Kind, Object, ObjectName};
use serde_json::{Value, json};

use super::{deployments, users};
use crate::model::fact::{Actor, Change};
use crate::model::{EXIT, Fleet, POD_NETWORK, Pod, Template};
use crate::scenario::{Image, PodFailure};
use crate::world::Context;

/// How long a pod takes to go when its drain hook is cut short.
const HURRIED_EXIT: Duration = Duration::from_secs(2);
static STARTING: LazyLock<Arc<Value>> = LazyLock::new(|| json!({"phase": "Pending"}).into());

pub(in crate::world) enum Event {
    Start(ObjectName, u64),
    Terminate(ObjectName, u64),
    Remove(ObjectName, u64),
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, event: Event) {
    let (Event::Start(fleet, id) | Event::Terminate(fleet, id) | Event::Remove(fleet, id)) = &event;
    let (fleet, id) = (fleet.clone(), *id);
    let Some(Fleet { pods, .. }) = cx.model.fleets.get(&fleet) else { return };
    let Some(index) = pods.iter().position(|pod| pod.id == id) else { return };
    let name = pod_name(&fleet, &pods[index]);
    let Some(mut object) = cx.model.api.get(Kind::Pod, &name).cloned() else { return };
    let template = pods[index].template.clone();
    let fate = cx.model.fate(&template);
    let image = cx.model.images.get(&template.image).copied().unwrap_or_default();
    let (now, ip) = (cx.model.now, Ipv6Addr::from(POD_NETWORK | u128::from(id)));
    let pods = &mut cx.model.fleets.get_mut(&fleet).expect("it was just read").pods;
    let after = match event {
        Event::Start(..)
            if pods[index].terminating
                || pods[index].is_ready()
                || pods[index].outcome == Some(fate) =>
        {
            return;
        }
        Event::Terminate(..) if pods[index].terminating => return,
        Event::Start(..)
            if fate.is_ok()
                && pods[index].healthy_at.is_none()
                && !image.until_ready().is_zero() =>
        {
            pods[index].listens_at = Some(now + image.listens_after.0);
            pods[index].healthy_at = Some(now + image.until_healthy());
            cx.after(image.until_ready(), Event::Start(fleet.clone(), id));
            object.status = probing_status(&template, ip).into();
            Some(object)
        }
        Event::Start(..) => {
            pods[index].outcome = Some(fate);
            if fate == Err(PodFailure::MissingVolume) {
                cx.model.api.pod_events.insert(object.metadata.uid.clone(), failed_mount());
            } else {
                cx.model.api.pod_events.remove(&object.metadata.uid);
            }
            pods[index].listens_at =
                fate.ok().map(|()| pods[index].listens_at.unwrap_or(now + image.listens_after.0));
            object.status = fate.map_or_else(
                    |failure| failure_status(failure, &template).into(),
                    |()| json!({"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}).into(),
                );
            Some(object)
        }
        Event::Terminate(..) => {
            pods[index].terminating = true;
            let stop = if pods[index].listens_at.is_some() { template.stop } else { EXIT };
            cx.after(stop, Event::Remove(fleet.clone(), id));
            object.metadata.deletion_timestamp = Some(cx.model.api.stamp());
            Some(object)
        }
        Event::Remove(..) => {
            pods.remove(index);
            cx.model.pod_owners.remove(&id);
            cx.model.api.pod_events.remove(&object.metadata.uid);
            None
        }
    };
    deployments::sync_soon(cx, &fleet);
    cx.write(Actor::Cluster, |api| _ = api.store(Kind::Pod, name, after));
}

pub(in crate::world) fn create_pod(
    cx: &mut Context<'_>,
    fleet: &ObjectName,
    template: Rc<Template>,
    ordinal: Option<usize>,
) {
    let id = cx.model.api.version().0 + 1;
    cx.after(cx.model.start_time(&template), Event::Start(fleet.clone(), id));
    let pod = Pod {
        id,
        ordinal,
        created: cx.model.now,
        template,
        outcome: None,
        doomed: false,
        terminating: false,
        cost: 0,
        listens_at: None,
        healthy_at: None,
    };
    let mut object = Object::default();
    let name = pod_name(fleet, &pod);
    object.metadata.namespace = name.namespace.clone();
    object.metadata.name = name.name.clone();
    object.metadata.uid = format!("{}-{id}", fleet.name).into();
    object.metadata.creation_timestamp = Some(cx.model.api.stamp());
    object.metadata.labels = pod.template.labels.clone();
    object.status = STARTING.clone();
    object.spec = pod.template.spec.clone();
    if cx.scenario.ebb.services {
        let (kind, owner) = match pod.template.kind {
            Kind::StatefulSet => ("StatefulSet", fleet.name.to_string()),
            _ => ("ReplicaSet", format!("{}-{:x}", fleet.name, pod.template.hash)),
        };
        let reference = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": pod.template.owner, "controller": true});
        object.metadata.owner_references = json!([reference]).into();
    }
    cx.model.fleets.entry(fleet.clone()).or_default().pods.push(pod);
    cx.model.pod_owners.insert(id, fleet.clone());
    cx.write(Actor::Cluster, |api| _ = api.store(Kind::Pod, name, Some(object)));
}

/// As when its node dies.
pub(in crate::world) fn kill_pod(cx: &mut Context<'_>, function: &ObjectName) {
    let name = users::resolve(cx, Kind::Pod, function);
    let Some(fleet) = cx.model.fleets.get_mut(&name) else { return };
    let Some(index) = fleet.pods.iter().position(|pod| !pod.terminating) else { return };
    let pod = pod_name(&name, &fleet.pods.remove(index));
    deployments::sync_soon(cx, &name);
    cx.write(Actor::User, |api| _ = api.store(Kind::Pod, pod, None));
}

pub(in crate::world) fn set_image(cx: &mut Context<'_>, name: &str, image: Image) {
    cx.model.images.insert(name.to_owned(), image);
    retry_failed_pods(cx);
}

/// ebb has deleted a pod with a short grace period, before the ReplicaSet did.
fn hurry(cx: &mut Context<'_>, pod: &ObjectName) {
    let Some((name, pod)) = cx.model.pod_named(pod) else { return };
    pod.doomed = true;
    pod.terminating = true;
    let removal = Event::Remove(name.clone(), pod.id);
    cx.after(HURRIED_EXIT, removal);
    deployments::sync_soon(cx, &name);
}

pub(in crate::world) fn on_change(cx: &mut Context<'_>, change: &Change, by: Actor) {
    if change.terminates() && matches!(by, Actor::Ebb | Actor::DeadEbb) {
        hurry(cx, &change.name);
    }
    if matches!(change.kind, Kind::Secret | Kind::ConfigMap) && change.before.is_none() {
        retry_failed_pods(cx);
    }
}

fn retry_failed_pods(cx: &mut Context<'_>) {
    for (name, fleet) in &cx.model.fleets {
        for pod in fleet.pods.iter().filter(|pod| matches!(pod.outcome, Some(Err(_)))) {
            cx.agenda.add(
                cx.model.now + cx.model.start_time(&pod.template),
                Event::Start(name.clone(), pod.id),
            );
        }
    }
}

fn pod_name(fleet: &ObjectName, pod: &Pod) -> ObjectName {
    let number = pod.ordinal.map_or(pod.id, |ordinal| ordinal as u64);
    ObjectName::new(fleet.namespace.clone(), format!("{}-{number}", fleet.name))
}

/// A container without a probe is ready as soon as it runs.
fn probing_status(template: &Template, ip: Ipv6Addr) -> Value {
    let status = |it: &Value| json!({"name": it["name"], "ready": it["readinessProbe"].is_null(), "state": {"running": {}}});
    let containers = template.spec["containers"].as_array().into_iter().flatten().map(status);
    json!({"phase": "Running", "podIP": ip, "containerStatuses": Vec::from_iter(containers)})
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
    let state = json!({"waiting": {"reason": reason, "message": message}});
    let last = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
    json!({"phase": "Pending", "containerStatuses": [{"name": "app", "image": template.image, "state": state, "lastState": last}]})
}
