//! One object that has a lease's label, and the reasons for which ebb would not delete it.

use crate::api::{LEASE_LABEL, Name, Object, ObjectName, Version};
use crate::context::Context;
use crate::kube::{DiscoveredKind, Freshness, Kube};
use crate::{HeldObject, Time};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub(super) type Id = (DiscoveredKind, ObjectName);

pub(super) struct Held {
    pub(super) lease: Name,
    pub(super) uid: Name,
    pub(super) version: Version,
    /// Why ebb never deletes it.
    pub(super) exemption: Option<&'static str>,
    /// If it is being deleted, this is what it waits for.
    pub(super) finalizers: Option<String>,
    pub(super) standing: Standing,
    pub(super) attempts: Attempts,
}

/// Whether the object has got its label before or after the end of the lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The lease has yet to be looked up. A label that a watch has brought is known to be this new.
    Unjudged {
        seen_at: Time,
        is_from_a_watch: bool,
    },
    /// The label may be meant for a new lease with the same id.
    Latecomer,
    Held,
}

/// How far its deletion has come.
#[derive(Clone, Default)]
pub(super) struct Attempts {
    /// When ebb first meant to delete it.
    pub(super) began: Option<Time>,
    pub(super) count: u32,
    pub(super) not_before: Time,
    pub(super) error: Option<String>,
    pub(super) is_reported: bool,
}

impl Held {
    pub(super) fn read(
        cx: &Context,
        (kind, name): &Id,
        object: &Object,
        before: Option<&Self>,
    ) -> Option<Self> {
        let metadata = &object.metadata;
        let lease = Name::from(&**metadata.labels.get(LEASE_LABEL).filter(|id| !id.is_empty())?);
        let mut owners = metadata.owner_references.as_array().into_iter().flatten();
        let is_namespace = cx.kube.describe(*kind).to_string() == "namespaces";
        let own_namespace = cx.config.leases.as_ref().and_then(|it| it.own_namespace.as_ref());
        let exemption = if is_namespace && SYSTEM_NAMESPACES.contains(&&*name.name) {
            Some("it is one of Kubernetes' own")
        } else if is_namespace && own_namespace == Some(&name.name) {
            Some("ebb runs in it")
        } else {
            owners
                .any(|owner| owner["controller"] == true)
                .then_some("it is left to its controller")
        };
        let finalizers =
            metadata.deletion_timestamp.as_ref().map(|_| match &*metadata.finalizers {
                [] if is_namespace => "the objects in it".to_owned(),
                [] => "its grace period".to_owned(),
                names => format!("the finalizer {}", names.join(", ")),
            });
        let before = before.filter(|it| it.uid == metadata.uid && it.lease == lease);
        let is_from_a_watch = cx.kube.freshness(*kind, &name.namespace) == Freshness::Current;
        Some(Self {
            standing: before
                .map_or(Standing::Unjudged { seen_at: cx.env.now, is_from_a_watch }, |it| {
                    it.standing
                }),
            attempts: before.map(|it| it.attempts.clone()).unwrap_or_default(),
            lease,
            uid: metadata.uid.clone(),
            version: metadata.resource_version,
            exemption,
            finalizers,
        })
    }

    pub(super) fn is_deletable(&self) -> bool {
        self.exemption.is_none() && self.standing != Standing::Latecomer
    }

    /// Why it is still there, or would be after the end of its lease.
    pub(super) fn hindrance(&self) -> Option<String> {
        match (self.exemption, &self.finalizers, &self.attempts.error) {
            (Some(reason), ..) => Some(format!("it is never deleted, because {reason}")),
            (_, Some(finalizers), _) => Some(format!("its deletion waits for {finalizers}")),
            (.., error) => error.as_ref().map(|error| format!("its deletion fails: {error}")),
        }
    }

    pub(super) fn report(&self, kube: &Kube, (kind, name): &Id) -> HeldObject {
        HeldObject {
            resource: kube.describe(*kind).to_string().into(),
            namespace: Some(name.namespace.clone()).filter(|it| !it.is_empty()),
            name: name.name.clone(),
            note: self.hindrance(),
        }
    }
}

/// Names the object for the log, as in `Secret pr-42/token`.
pub(super) fn describe(kube: &Kube, (kind, name): &Id) -> String {
    format!("{} {}", kube.describe(*kind).kind, name.to_string().trim_start_matches('/'))
}
