//! Holds the case of every Function that has existed in a run, and finds one by name or by object.

use std::collections::BTreeMap;

use ebb_core::api::{Kind, Name, Object, ObjectName};

use super::case::{Case, ClusterState};
use crate::model::Model;
use crate::model::fact::{Actor, Change};

#[derive(Default)]
pub(super) struct Cases {
    pub(super) all: Vec<Case>,
    by_uid: BTreeMap<Name, usize>,
    by_workload: BTreeMap<ObjectName, usize>,
    by_function: BTreeMap<ObjectName, Vec<usize>>,
}

impl Cases {
    pub(super) fn of_uid(&self, uid: &str) -> Option<&Case> {
        self.by_uid.get(uid).map(|&index| &self.all[index])
    }

    pub(super) fn of_workload(&self, workload: &ObjectName) -> Option<&Case> {
        self.by_workload.get(workload).map(|&index| &self.all[index])
    }

    /// A pod's name is its workload's with a number.
    pub(super) fn of_object(&self, kind: Kind, name: &ObjectName) -> Option<&Case> {
        match name.name.rsplit_once('-') {
            Some((workload, _)) if kind == Kind::Pod => {
                self.of_workload(&ObjectName::new(name.namespace.clone(), workload))
            }
            _ => self.of_workload(name),
        }
    }

    pub(super) fn truth_of(&mut self, workload: &ObjectName) -> Option<&mut ClusterState> {
        self.by_workload.get(workload).map(|&index| &mut self.all[index].truth)
    }

    pub(super) fn named<'a>(
        &'a self,
        function: &'a ObjectName,
    ) -> impl DoubleEndedIterator<Item = &'a Case> {
        self.by_function.get(function).into_iter().flatten().map(|&index| &self.all[index])
    }

    /// Returns the index of the case whose object has changed.
    pub(super) fn on_change(&mut self, model: &Model, change: &Change, by: Actor) -> Option<usize> {
        let object = change.object();
        let index = match change.kind {
            Kind::Function => {
                Some(*self.by_uid.entry(object.metadata.uid.clone()).or_insert_with(|| {
                    let index = self.all.len();
                    let workload = model.workload_of(object);
                    self.by_workload.insert(workload.clone(), index);
                    self.by_function.entry(object.name()).or_default().push(index);
                    self.all.push(Case {
                        index,
                        function: object.name(),
                        uid: object.metadata.uid.clone(),
                        workload,
                        is_in_environment: model.is_environment(&object.metadata.namespace),
                        truth: ClusterState::default(),
                    });
                    index
                }))
            }
            Kind::Secret | Kind::ConfigMap => {
                let names_it = |function: &Object| {
                    let list = &function.spec[change.kind.plural()];
                    list.as_array().is_some_and(|list| {
                        list.iter().any(|reference| reference["name"] == *change.name.name)
                    }) || function.spec["env"]
                        .to_string()
                        .contains(&format!(r#""name":"{}""#, change.name.name))
                };
                for case in self
                    .all
                    .iter_mut()
                    .filter(|case| case.function.namespace == change.name.namespace)
                {
                    let owed = model.api.get(Kind::Function, &case.function).is_some_and(names_it);
                    case.truth.rollouts_owed += u32::from(owed);
                }
                None
            }
            Kind::Pod => object
                .metadata
                .labels
                .get("functionUid")
                .and_then(|uid| self.by_uid.get(uid.as_str()))
                .copied(),
            _ => self.by_workload.get(&change.name).copied(),
        };
        index.inspect(|&index| self.all[index].truth.on_change(model.now, change, by))
    }
}
