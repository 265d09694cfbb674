//! The modelled API server's creates, patches and deletes.

use std::sync::Arc;

use ebb_core::api::{Kind, Name, Object, ObjectName, Refusal, Rejection, Subresource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiServer, admission};

impl ApiServer {
    pub(crate) fn create(&mut self, kind: Kind, mut object: Object) -> Result<Object, Rejection> {
        if kind == Kind::Event {
            return Ok(object);
        }
        admission::admit(kind, &mut object, None)?;
        if self.get(kind, &object.name()).is_some() {
            return Err(Rejection::new(Refusal::Conflict, "it already exists"));
        }
        if object.metadata.uid.is_empty() {
            object.metadata.uid = self.new_uid();
        }
        object.metadata.generation = has_generation(kind).into();
        object.status = match kind {
            Kind::Function if self.defaults_phase => json!({"phase": "Unknown"}).into(),
            _ => Arc::default(),
        };
        self.note_manager(kind, &mut object, None);
        Ok(self.put(kind, object))
    }

    pub(crate) fn patch(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        part: Option<Subresource>,
        patch: &Value,
    ) -> Result<Object, Rejection> {
        let before = self.existing(kind, name)?;
        let version = patch["metadata"]["resourceVersion"].as_str();
        if version.is_some_and(|version| version.parse() != Ok(before.metadata.resource_version.0))
        {
            return Err(Rejection::new(Refusal::Conflict, "the object has been modified"));
        }
        let mut after = before.clone();
        match part {
            Some(Subresource::Scale) => {
                let replicas = patch["spec"]["replicas"]
                    .as_u64()
                    .ok_or_else(|| invalid("spec.replicas must be 0 or more"))?;
                after.spec = self.scaled_spec(name, &after.spec, replicas);
            }
            Some(_) => json_patch::merge(Arc::make_mut(&mut after.status), &patch["status"]),
            None => {
                let mut merged = json!(before);
                json_patch::merge(&mut merged, &kind.with_spec(patch.clone()));
                let merged = decode(&merged)?;
                after.metadata.labels = merged.metadata.labels;
                after.metadata.annotations = merged.metadata.annotations;
                after.metadata.owner_references = merged.metadata.owner_references;
                after.spec = merged.spec;
                after.metadata.finalizers = merged.metadata.finalizers;
                admission::admit(kind, &mut after, Some(before))?;
                let let_go =
                    after.metadata.finalizers.is_empty() && !before.metadata.finalizers.is_empty();
                if let_go && after.metadata.deletion_timestamp.is_some() {
                    self.store(kind, name.clone(), None);
                    return Ok(after);
                }
            }
        }
        let mut stored = self.update(kind, after);
        if part == Some(Subresource::Scale) {
            // What comes back is a Scale, of which only the version says anything of the Deployment.
            let version = stored.metadata.resource_version;
            stored = Object::default();
            stored.metadata.resource_version = version;
        }
        Ok(stored)
    }

    fn scaled_spec(&mut self, name: &ObjectName, spec: &Arc<Value>, replicas: u64) -> Arc<Value> {
        let last = self.scaled_specs.entry(name.clone()).or_default();
        let [earlier, present] = last;
        if !Arc::ptr_eq(present, spec) || earlier["replicas"] != replicas {
            *present = spec.clone();
            *earlier = spec.clone();
            Arc::make_mut(earlier)["replicas"] = replicas.into();
        }
        last.reverse();
        last[1].clone()
    }

    pub(crate) fn delete(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        uid: Option<&Name>,
    ) -> Result<(), Rejection> {
        if uid.is_some_and(|uid| {
            self.get(kind, name).is_some_and(|object| object.metadata.uid != *uid)
        }) {
            return Err(Rejection::new(
                Refusal::Conflict,
                "the UID in the precondition is another",
            ));
        }
        let mut object = self.existing(kind, name)?.clone();
        if object.metadata.finalizers.is_empty() {
            self.store(kind, name.clone(), None);
        } else {
            object.metadata.deletion_timestamp.get_or_insert_with(|| self.stamp());
            self.update(kind, object);
        }
        Ok(())
    }

    /// Marks a pod as being deleted. Its kubelet removes it.
    pub(crate) fn terminate(&mut self, name: &ObjectName, uid: &Name) -> Result<(), Rejection> {
        let mut pod = self.existing(Kind::Pod, name)?.clone();
        if pod.metadata.uid != *uid {
            return Err(Rejection::new(
                Refusal::Conflict,
                "the UID in the precondition is another",
            ));
        }
        pod.metadata.deletion_timestamp.get_or_insert_with(|| self.stamp());
        self.update(Kind::Pod, pod);
        Ok(())
    }

    /// A write that changes nothing makes no new version.
    pub(crate) fn update(&mut self, kind: Kind, mut after: Object) -> Object {
        let before = self.get(kind, &after.name()).expect("only an existing object is updated");
        let respecified = after.spec != before.spec;
        if !respecified && after == *before {
            return after;
        }
        self.note_manager(kind, &mut after, Some(before));
        let annotated =
            kind == Kind::Deployment && after.metadata.annotations != before.metadata.annotations;
        after.metadata.generation += u64::from(has_generation(kind) && (respecified || annotated));
        self.put(kind, after)
    }

    pub(crate) fn new_uid(&self) -> Name {
        let number = self.version.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        format!("00000000-0000-4000-{:04x}-{:012x}", number >> 48, number & 0xffff_ffff_ffff).into()
    }

    pub(crate) fn stamp(&self) -> Name {
        let seconds = crate::model::EPOCH.saturating_add_unsigned(self.clock);
        jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string().into()
    }

    /// The model follows only the fields that ebb and others both write.
    fn note_manager(&self, kind: Kind, after: &mut Object, before: Option<&Object>) {
        let field = match kind {
            Kind::Service => "selector",
            Kind::Deployment | Kind::StatefulSet => "replicas",
            Kind::CronJob => "suspend",
            _ => return,
        };
        if before.is_none_or(|before| before.spec[field] != after.spec[field]) {
            after.metadata.manager.clone_from(&self.manager);
        }
    }

    fn put(&mut self, kind: Kind, object: Object) -> Object {
        self.store(kind, object.name(), Some(object)).expect("it has just been stored").clone()
    }
}

fn has_generation(kind: Kind) -> bool {
    matches!(kind, Kind::Function | Kind::Deployment | Kind::StatefulSet | Kind::Pat)
}

pub(crate) fn decode(object: &Value) -> Result<Object, Rejection> {
    Object::deserialize(object).map_err(|error| invalid(&error.to_string()))
}

pub(crate) fn invalid(message: &str) -> Rejection {
    Rejection::new(Refusal::Invalid, message)
}
