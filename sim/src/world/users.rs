//! People and other controllers, who write to the API server.

use ebb_core::api::{Kind, Name, ObjectName, Rejection, Subresource};
use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{Scope, World};
use crate::fact::{Actor, Fact};
use crate::scenario::{Manifest, Target};

const LINGERING: &str = "example.com/lingering";

/// That finalizer lets go of an object.
pub(super) struct Event(Kind, ObjectName, Name);

impl World<'_> {
    pub(super) fn on_user(&mut self, Event(kind, name, uid): Event) {
        if let Some(object) = self.scene.api.get(kind, &name).filter(|it| it.metadata.uid == uid) {
            let others =
                Vec::from_iter(object.metadata.finalizers.iter().filter(|it| ***it != *LINGERING));
            let patch = json!({"metadata": {"finalizers": others}});
            _ = self.write(Actor::User, |api| api.patch(kind, &name, None, &patch));
        }
    }

    pub(super) fn apply(&mut self, manifest: &Manifest) {
        let (kind, object) = (manifest.kind, manifest.object());
        match self.scene.api.get(kind, &object.name()).cloned() {
            None => self.as_user(|api| api.create(kind, object)),
            Some(mut held) if matches!(kind, Kind::Function | Kind::Secret | Kind::ConfigMap) => {
                (held.metadata.labels, held.metadata.annotations, held.spec) =
                    (object.metadata.labels, object.metadata.annotations, object.spec);
                // The model keeps no data, so it takes any write of a Secret for a change.
                self.write(Actor::User, |api| {
                    if kind == Kind::Function {
                        _ = api.update(kind, held)
                    } else {
                        _ = api.store(kind, held.name(), Some(held))
                    }
                });
            }
            Some(held) => {
                let patch = json!({"metadata": {"labels": object.metadata.labels, "annotations": object.metadata.annotations}, "spec": object.spec});
                self.as_user(|api| api.patch(kind, &held.name(), None, &patch));
            }
        }
    }

    pub(super) fn patch(&mut self, kind: Kind, name: &ObjectName, merge: &Value) {
        let name = self.resolve(kind, name);
        match self
            .scene
            .api
            .get(kind, &name)
            .cloned()
            .filter(|_| matches!(kind, Kind::Secret | Kind::ConfigMap))
        {
            Some(held) => self.write(Actor::User, |api| _ = api.store(kind, name, Some(held))),
            None => self.as_user(|api| api.patch(kind, &name, None, merge)),
        }
    }

    pub(super) fn scale(&mut self, function: &ObjectName, replicas: u16) {
        let (name, patch) =
            (self.resolve(Kind::Deployment, function), json!({"spec": {"replicas": replicas}}));
        self.as_user(|api| api.patch(Kind::Deployment, &name, Some(Subresource::Scale), &patch));
    }

    pub(super) fn delete(&mut self, Target { kind, name, lingers }: &Target) {
        let name = self.resolve(*kind, &name.0);
        let Some(mut object) =
            self.scene.api.get(*kind, &name).cloned().filter(|_| !lingers.0.is_zero())
        else {
            return self.as_user(|api| api.delete(*kind, &name, None));
        };
        object.metadata.deletion_timestamp = Some(self.scene.api.stamp());
        object.metadata.finalizers =
            object.metadata.finalizers.iter().cloned().chain([LINGERING.into()]).collect();
        self.trouble_for(Scope::of_object(*kind, &name), lingers.0);
        self.after(lingers.0, Event(*kind, name, object.metadata.uid.clone()));
        self.write(Actor::User, |api| api.update(*kind, object));
    }

    pub(super) fn recreate(&mut self, function: &ObjectName) {
        let before = self.scene.api.get(Kind::Function, function).cloned();
        self.as_user(|api| api.delete(Kind::Function, function, None));
        if let Some(mut object) = before {
            (object.metadata.uid, object.metadata.deletion_timestamp) = (Name::default(), None);
            self.as_user(|api| api.create(Kind::Function, object));
        }
    }

    /// A scenario names a function's objects by the function.
    pub(super) fn resolve(&self, kind: Kind, name: &ObjectName) -> ObjectName {
        let function =
            self.scene.api.get(Kind::Function, name).filter(|_| kind.selector().is_some());
        function.map_or_else(|| name.clone(), |function| self.scene.workload_of(function))
    }

    fn as_user<T>(&mut self, write: impl FnOnce(&mut ApiServer) -> Result<T, Rejection>) {
        if let Err(rejection) = self.write(Actor::User, write) {
            self.observe(Fact::StepRefused(&rejection.message));
        }
    }
}
