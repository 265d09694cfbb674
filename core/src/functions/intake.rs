//! Files each object under its workload.

use super::Functions;
use super::identity::Identity;
use super::observed::PodState;
use super::spec::{Reference, Spec};
use super::workload::Workload;
use crate::Notice;
use crate::api::{Kind, Object, ObjectName};
use crate::base::Key;
use crate::context::Context;

impl Functions {
    /// Takes the present state of one object: `None` if it is gone.
    pub(super) fn observe(
        &mut self,
        cx: &mut Context,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        match kind {
            Kind::Function => self.observe_function(cx, name, object),
            Kind::Pod => self.observe_pod(cx, name, object),
            Kind::Service | Kind::Deployment | Kind::HorizontalPodAutoscaler => {
                self.observe_managed(cx, kind, name, object)
            }
            Kind::Secret | Kind::ConfigMap => {
                self.marked
                    .extend(self.by_reference.get(&(kind, name.clone())).into_iter().flatten());
            }
            Kind::Event | Kind::Pat | Kind::Lease => {}
        }
    }

    fn observe_function(&mut self, cx: &mut Context, name: &ObjectName, object: Option<&Object>) {
        self.observe_finalizers(cx, name, object);
        let ours = object.and_then(|object| Some((object, Spec::read(object, &cx.config)?)));
        if let Some(key) = self.by_function.remove(name) {
            self.index_references(key, false);
            self.index_lease(key, false);
            let workload = self.marked_workload(key);
            let uid = workload.identity.as_ref().map(|identity| &identity.uid);
            if ours.as_ref().map(|(object, _)| &object.metadata.uid) != uid {
                workload.on_function_gone();
                cx.env.report(Notice::Forgot { function: name.clone() });
            }
        }
        let Some((object, spec)) = ours else { return };
        let identity = Identity::of_function(object);
        let key = self.key_of(cx, identity.workload(&cx.config));
        let workload = self.marked_workload(key);
        workload.identity = Some(identity);
        workload.on_function(object, spec);
        self.by_function.insert(name.clone(), key);
        self.index_references(key, true);
        self.index_lease(key, true);
        self.on_appearance(cx, name);
    }

    fn observe_managed(
        &mut self,
        cx: &Context,
        kind: Kind,
        name: &ObjectName,
        object: Option<&Object>,
    ) {
        if object.is_none() && !self.by_workload.contains_key(name) {
            return;
        }
        let key = self.key_of(cx, name.clone());
        let workload = self.marked_workload(key);
        workload.on_object(cx.env.now, kind, object);
        // Labels can be edited or copied, so they make an orphan only of the object that they name.
        if let (None, Some(object)) = (&workload.identity, object) {
            let identity = Identity::from_labels(&object.metadata.labels, &cx.config);
            workload.identity = identity.filter(|identity| identity.workload(&cx.config) == *name);
        }
    }

    fn observe_pod(&mut self, cx: &Context, name: &ObjectName, object: Option<&Object>) {
        let filed = object.and_then(|object| {
            let identity = Identity::from_labels(&object.metadata.labels, &cx.config)?;
            let workload =
                Some(identity.workload(&cx.config)).filter(|it| it.namespace == name.namespace)?;
            match PodState::read(object, cx.env.now) {
                PodState::Gone => None,
                PodState::Failed(_) if !self.by_pod.contains_key(name) => None,
                state => Some((self.key_of(cx, workload), state)),
            }
        });
        let before = match &filed {
            Some((key, PodState::Failed(_))) => {
                self.by_pod.remove(name).filter(|before| before != key)
            }
            Some((key, _)) => self.by_pod.insert(name.clone(), *key).filter(|before| before != key),
            None => self.by_pod.remove(name),
        };
        if let Some(key) = before {
            self.marked_workload(key).on_pod(cx.env.now, &name.name, PodState::Gone);
        }
        if let Some((key, state)) = filed {
            self.marked_workload(key).on_pod(cx.env.now, &name.name, state);
        }
    }

    fn key_of(&mut self, cx: &Context, name: ObjectName) -> Key {
        let Self { by_workload, workloads, started, .. } = self;
        *by_workload.entry(name).or_insert_with_key(|name| {
            workloads.insert(Workload::new(name.clone(), *started, &cx.config))
        })
    }

    fn marked_workload(&mut self, key: Key) -> &mut Workload {
        self.marked.insert(key);
        self.workloads.get_mut(key).expect("an index holds only live keys")
    }

    fn index_references(&mut self, key: Key, present: bool) {
        let Some(workload) = self.workloads.get(key) else { return };
        for Reference { kind, name, .. } in
            workload.function.iter().flat_map(|function| function.spec.references())
        {
            let reference =
                (*kind, ObjectName::new(workload.function_name().namespace.clone(), name.clone()));
            let users = self.by_reference.entry(reference.clone()).or_default();
            if present {
                users.insert(key);
            } else {
                users.remove(&key);
            }
            if users.is_empty() {
                self.by_reference.remove(&reference);
            }
        }
    }
}
