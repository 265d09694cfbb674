//! People and other controllers, who write to the API server.

use ebb_core::api::{Kind, Name, ObjectName, Rejection, Subresource};
use serde_json::{Value, json};

use crate::model::fact::{Actor, Fact};
use crate::model::{ApiServer, Scope};
use crate::scenario::{Manifest, Target};
use crate::world::Context;

const LINGERING: &str = "example.com/lingering";

/// The controller behind that finalizer removes it from the object with this UID.
pub(in crate::world) struct Event(Kind, ObjectName, Name);

pub(in crate::world) fn on_event(cx: &mut Context<'_>, Event(kind, name, uid): Event) {
    if let Some(object) = cx.model.api.get(kind, &name).filter(|it| it.metadata.uid == uid) {
        let others =
            Vec::from_iter(object.metadata.finalizers.iter().filter(|it| ***it != *LINGERING));
        let patch = json!({"metadata": {"finalizers": others}});
        _ = cx.write(Actor::User, |api| api.patch(kind, &name, None, &patch));
    }
}

pub(in crate::world) fn apply(cx: &mut Context<'_>, manifest: &Manifest) {
    let kind = manifest.kind;
    let object = manifest.object();
    match cx.model.api.get(kind, &object.name()).cloned() {
        None => as_user(cx, |api| api.create(kind, object)),
        Some(mut held) if matches!(kind, Kind::Function | Kind::Secret | Kind::ConfigMap) => {
            held.metadata.labels = object.metadata.labels;
            held.metadata.annotations = object.metadata.annotations;
            held.spec = object.spec;
            // The model keeps no data, so it takes any write of a Secret for a change.
            cx.write(Actor::User, |api| {
                if kind == Kind::Function {
                    _ = api.update(kind, held)
                } else {
                    _ = api.store(kind, held.name(), Some(held))
                }
            });
        }
        Some(held) => {
            let patch = json!({"metadata": {"labels": object.metadata.labels, "annotations": object.metadata.annotations}, "spec": object.spec});
            as_user(cx, |api| api.patch(kind, &held.name(), None, &patch));
        }
    }
}

pub(in crate::world) fn patch(cx: &mut Context<'_>, kind: Kind, name: &ObjectName, merge: &Value) {
    let name = resolve(cx, kind, name);
    match cx.model.api.get(kind, &name).cloned() {
        Some(held)
            if matches!(kind, Kind::Secret | Kind::ConfigMap) && merge["metadata"].is_null() =>
        {
            cx.write(Actor::User, |api| _ = api.store(kind, name, Some(held)))
        }
        _ => as_user(cx, |api| api.patch(kind, &name, None, merge)),
    }
}

pub(in crate::world) fn scale(cx: &mut Context<'_>, function: &ObjectName, replicas: u16) {
    let name = resolve(cx, Kind::Deployment, function);
    let patch = json!({"spec": {"replicas": replicas}});
    as_user(cx, |api| api.patch(Kind::Deployment, &name, Some(Subresource::Scale), &patch));
}

pub(in crate::world) fn delete(cx: &mut Context<'_>, Target { kind, name, lingers }: &Target) {
    let name = resolve(cx, *kind, &name.0);
    let mut object = match cx.model.api.get(*kind, &name) {
        Some(object) if !lingers.0.is_zero() => object.clone(),
        _ => return as_user(cx, |api| api.delete(*kind, &name, None)),
    };
    object.metadata.deletion_timestamp = Some(cx.model.api.stamp());
    object.metadata.finalizers =
        object.metadata.finalizers.iter().cloned().chain([LINGERING.into()]).collect();
    cx.trouble_for(Scope::of_object(*kind, &name), lingers.0);
    cx.after(lingers.0, Event(*kind, name, object.metadata.uid.clone()));
    cx.write(Actor::User, |api| api.update(*kind, object));
}

pub(in crate::world) fn recreate(cx: &mut Context<'_>, function: &ObjectName) {
    let before = cx.model.api.get(Kind::Function, function).cloned();
    as_user(cx, |api| api.delete(Kind::Function, function, None));
    if let Some(mut object) = before {
        object.metadata.uid = Name::default();
        object.metadata.deletion_timestamp = None;
        as_user(cx, |api| api.create(Kind::Function, object));
    }
}

/// A scenario names a function's objects by the function.
pub(in crate::world) fn resolve(cx: &Context<'_>, kind: Kind, name: &ObjectName) -> ObjectName {
    match cx.model.api.get(Kind::Function, name) {
        _ if kind == Kind::Namespace => ObjectName::new(name.name.clone(), name.name.clone()),
        Some(function) if kind.selector().is_some() => cx.model.workload_of(function),
        _ => name.clone(),
    }
}

fn as_user<T>(cx: &mut Context<'_>, write: impl FnOnce(&mut ApiServer) -> Result<T, Rejection>) {
    if let Err(rejection) = cx.write(Actor::User, write) {
        cx.observe(Fact::StepRefused(&rejection.message));
    }
}
