//! Watches each listed kind in the namespaces that ebb serves, or across the cluster if it has no namespaces.

use std::collections::BTreeSet;

use crate::Notice;
use crate::api::Name;
use crate::context::Context;
use crate::kube::{DiscoveredKind, Kube};

#[derive(Default)]
pub(super) struct Watches {
    kinds: Vec<DiscoveredKind>,
    followed: BTreeSet<Name>,
}

impl Watches {
    pub(super) fn add_kind(&mut self, cx: &mut Context, kind: DiscoveredKind) {
        match &*cx.kube.describe(kind).to_string() {
            "functions.fission.io" => return,
            "customresourcedefinitions.apiextensions.k8s.io" => {
                let message = "no lease holds a CRD, because all of its objects would go with it";
                return cx.env.report(Notice::DoingWithout(message.into()));
            }
            _ => self.kinds.push(kind),
        }
        for place in self.places(cx, kind) {
            cx.kube.watch(&mut cx.env, kind, place);
        }
    }

    pub(super) fn follow(&mut self, cx: &mut Context, namespace: &Name, is_member: bool) {
        _ = if is_member {
            self.followed.insert(namespace.clone())
        } else {
            self.followed.remove(namespace)
        };
        for &kind in &self.kinds {
            match cx.kube.describe(kind).namespaced {
                true if is_member => cx.kube.watch(&mut cx.env, kind, Some(namespace.clone())),
                true => cx.kube.unwatch(&mut cx.env, kind, Some(namespace)),
                false => {}
            }
        }
    }

    pub(super) fn is_catching_up(&self, kube: &Kube) -> bool {
        kube.is_discovering() || self.kinds.iter().any(|&kind| kube.is_catching_up_unhindered(kind))
    }

    /// Finds one of Kubernetes' own kinds by a word such as `deployment`, if it is listed.
    pub(super) fn built_in(&self, kube: &Kube, word: &str) -> Option<DiscoveredKind> {
        self.kinds.iter().copied().find(|&kind| {
            let resource = kube.describe(kind);
            resource.kind.eq_ignore_ascii_case(word) && !resource.group().contains('.')
        })
    }

    /// It names one problem at most for each kind.
    pub(super) fn problems(&self, cx: &Context) -> Vec<String> {
        let of_kind = |&kind| {
            let mut places = self.places(cx, kind).into_iter();
            places.find_map(|place| cx.kube.error(kind, &place.unwrap_or_default()))
        };
        cx.kube
            .discovery_problems()
            .chain(self.kinds.iter().filter_map(of_kind))
            .map(str::to_owned)
            .collect()
    }

    /// `None` stands for the whole cluster.
    fn places(&self, cx: &Context, kind: DiscoveredKind) -> Vec<Option<Name>> {
        let named = cx.config.leases.as_ref().and_then(|it| it.namespaces.as_ref());
        match named.filter(|_| cx.kube.describe(kind).namespaced) {
            Some(named) => named.union(&self.followed).cloned().map(Some).collect(),
            None => vec![None],
        }
    }
}
