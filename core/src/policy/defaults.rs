//! Watches namespaces, whose annotations are the defaults for the workloads in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Annotations, Settings};
use crate::Config;
use crate::api::{Kind, Name, Object};
use crate::base::Env;
use crate::kube::{Freshness, Kube};

#[derive(Default)]
pub(crate) struct Defaults {
    /// The namespaces that are watched, where `""` stands for all.
    scopes: Vec<Name>,
    by_namespace: BTreeMap<Name, Arc<Annotations>>,
}

impl Defaults {
    pub(crate) fn new(env: &mut Env, kube: &mut Kube, config: &Config) -> Self {
        if !config.namespace_defaults {
            return Self::default();
        }
        let watched = config.services.iter().map(|it| &it.namespaces).chain([&config.namespaces]);
        let mut scopes = match Option::<Vec<_>>::from_iter(watched.map(Option::as_ref)) {
            Some(lists) if config.follows.is_none() => {
                lists.into_iter().flatten().cloned().collect()
            }
            _ => vec![Name::default()],
        };
        scopes.sort();
        scopes.dedup();
        for scope in &scopes {
            kube.watch(env, Kind::Namespace, (!scope.is_empty()).then(|| scope.clone()));
        }
        Self { scopes, by_namespace: BTreeMap::new() }
    }

    pub(crate) fn settings<'a>(
        &'a self,
        namespace: &str,
        own: Option<&'a Annotations>,
    ) -> Settings<'a> {
        Settings {
            own,
            of_workload: None,
            defaults: self.by_namespace.get(namespace).map(Arc::as_ref),
        }
    }

    /// A namespace that ebb may not read has no defaults.
    pub(crate) fn are_known(&self, kube: &Kube, namespace: &str) -> bool {
        self.scopes.is_empty()
            || kube.freshness(Kind::Namespace, namespace) > Freshness::Unlisted
            || kube.is_refused(Kind::Namespace, namespace)
    }

    /// Whether some first list has neither arrived nor failed.
    pub(crate) fn is_listing(&self, kube: &Kube) -> bool {
        self.scopes.iter().any(|scope| kube.is_listing(Kind::Namespace, scope))
    }

    /// This returns true if the namespace has defaults, or has had them until now.
    pub(crate) fn observe(&mut self, name: &Name, object: Option<&Object>) -> bool {
        // Namespaces may be watched for their labels alone.
        let object = object.filter(|_| !self.scopes.is_empty());
        match object.and_then(|it| Annotations::read(Kind::Namespace, &it.metadata)) {
            Some(annotations) => {
                self.by_namespace.insert(name.clone(), annotations);
                true
            }
            None => self.by_namespace.remove(name).is_some(),
        }
    }
}
