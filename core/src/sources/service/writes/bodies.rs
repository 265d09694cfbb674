//! Turns a step into a request. These are all the changes that ebb makes to a user's objects.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{Kind, Name, Subresource, Verb, Version};
use crate::forecast::HISTORY;
use crate::kube::precondition;
use crate::sources::requests::scale_patch;
use crate::sources::service::observed::{OwnSlice, SleepRecord, WorkloadObject};
use crate::sources::service::path::{self, Check};
use crate::sources::service::settings::{ADDED_KEY, ASLEEP, PROXIED};
use crate::sources::service::state::Service;
use crate::sources::service::{named, workload};

pub(super) fn for_service(service: &Service, step: &path::Step) -> Option<(Kind, Verb)> {
    let name = &service.name.name;
    let slice_verb = match *step {
        path::Step::Read(Check::Service) => {
            return Some((Kind::Service, Verb::Get { name: name.clone() }));
        }
        path::Step::AddKey | path::Step::RemoveKey => {
            let value = (*step == path::Step::AddKey).then_some("true");
            let mut body = annotating(service.object.as_ref()?.version, ADDED_KEY, value);
            body["spec"] = json!({"selector": {PROXIED: value}});
            return Some((Kind::Service, patch(name.clone(), body)));
        }
        path::Step::CreateNamed => {
            let object = named::manifest(&service.name, &service.named.as_ref()?.asked);
            return Some((Kind::Service, Verb::Create { object }));
        }
        path::Step::UpdateNamed => {
            let body =
                named::patch(service.object.as_ref()?.version, &service.named.as_ref()?.asked);
            return Some((Kind::Service, patch(name.clone(), body)));
        }
        path::Step::DeleteNamed => {
            let object = service.object.as_ref()?;
            let (uid, version) = (object.uid.clone(), Some(object.version));
            return Some((Kind::Service, Verb::Delete { name: name.clone(), uid, version }));
        }
        path::Step::Read(Check::Slice(family)) => Verb::Get { name: family.slice_name(name) },
        path::Step::CreateSlice(family) => Verb::Create {
            object: OwnSlice::manifest(name, &service.object.as_ref()?.uid, family, &service.ports),
        },
        path::Step::UpdateSlice(family, ref addresses) => patch(
            family.slice_name(name),
            service.own_slice(family)?.patch(&service.ports, addresses),
        ),
        path::Step::EmptySlice(family) => {
            let slice = service.own_slice(family)?;
            patch(family.slice_name(name), slice.patch(&slice.ports, &BTreeSet::new()))
        }
        path::Step::DeleteSlice(family) => {
            let slice = service.own_slice(family)?;
            Verb::Delete {
                name: family.slice_name(name),
                uid: slice.uid.clone(),
                version: Some(slice.version),
            }
        }
    };
    Some((Kind::EndpointSlice, slice_verb))
}

/// A sleep writes the record and the zero in one patch, so that no crash can part them. A wake goes through
/// the scale subresource, where an admission policy for whole workloads cannot refuse it.
pub(super) fn for_workload(
    object: &WorkloadObject,
    step: workload::Step,
    history: Option<&str>,
) -> Verb {
    let name = object.name.name.clone();
    let record = SleepRecord::new(object.controller.replicas, object.version).text();
    match step {
        workload::Step::Sleep | workload::Step::Wake(_) if object.kind == Kind::CronJob => {
            let suspends = step == workload::Step::Sleep;
            let mut body = annotating(object.version, ASLEEP, suspends.then_some(&record));
            body["spec"] = json!({"suspend": suspends});
            patch(name, body)
        }
        workload::Step::Wake(replicas) | workload::Step::Resize(replicas) => Verb::Patch {
            name,
            subresource: Some(Subresource::Scale),
            patch: scale_patch(object.version, replicas),
        },
        workload::Step::Sleep => {
            let mut body = annotating(object.version, ASLEEP, Some(&record));
            body["spec"] = json!({"replicas": 0});
            if let Some(history) = history {
                body["metadata"]["annotations"][HISTORY] = history.into();
            }
            patch(name, body)
        }
        // Any change makes the sleep's precondition fail, and a record beside a count above zero is removed again.
        workload::Step::CancelSleep => {
            patch(name, annotating(object.version, ASLEEP, Some(&record)))
        }
        workload::Step::RemoveRecord => patch(name, annotating(object.version, ASLEEP, None)),
        workload::Step::StoreHistory => patch(name, annotating(object.version, HISTORY, history)),
        workload::Step::RemoveHistory => patch(name, annotating(object.version, HISTORY, None)),
    }
}

/// A merge patch that sets an annotation, or with `None` removes it.
fn annotating(version: Version, key: &str, value: Option<&str>) -> Value {
    let mut metadata = json!(precondition(version));
    metadata["annotations"] = json!({key: value});
    json!({"metadata": metadata})
}

fn patch(name: Name, patch: Value) -> Verb {
    Verb::Patch { name, subresource: None, patch }
}
