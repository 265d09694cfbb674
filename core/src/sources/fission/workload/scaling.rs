//! Describes a function to the [scaling on its requests](crate::concurrency).

use super::Workload;
use crate::Time;
use crate::api::{Kind, ObjectName};
use crate::concurrency::Snapshot;
use crate::context::Context;
use crate::kube::{Freshness, Resource};
use crate::policy::ConcurrencyPolicy;
use crate::routing::Load;
use crate::sources::directives::Wishes;
use crate::sources::fission::watches::watch_other_autoscalers;
use crate::sources::scaling::snapshot;

const NEEDS_THE_GATEWAY: &str =
    "ebb/concurrency has no effect, because it needs the gateway, without --gateway-via-service";

pub(super) struct Scaling {
    /// This is `None` if ebb refuses to scale the function.
    policy: Option<ConcurrencyPolicy>,
    /// A function that someone else's HPA scales gets none of ebb's either.
    pub(super) replaces_the_hpa: bool,
}

impl Workload {
    pub(super) fn read_scaling(&self, cx: &Context, wishes: &mut Wishes) -> Option<Box<Scaling>> {
        let max_scale = self.resources.blueprint()?.max_scale;
        let asked = self.resources.settings(cx).concurrency(Some(max_scale));
        if asked == Ok(None) {
            return None;
        }
        let ObjectName { namespace, name } = &self.resources.name;
        let deployment = ObjectName::new(namespace.clone(), format!("deployment/{name}"));
        let replaces_the_hpa = cx.config.reaches_pods();
        let objection = || match replaces_the_hpa {
            true => cx.concurrency.autoscalers.objection_to(&deployment),
            false => Some(NEEDS_THE_GATEWAY.into()),
        };
        Some(Box::new(Scaling {
            policy: wishes.check_concurrency(asked, objection),
            replaces_the_hpa,
        }))
    }

    pub(in crate::sources::fission) fn observe_load(&self, cx: &mut Context) {
        let Self { resources, pods, .. } = self;
        let policy = self.scaling.as_ref().and_then(|it| it.policy);
        if !self.has_function() || (policy.is_none() && !cx.concurrency.governs(self.name())) {
            return;
        }
        if policy.is_some() {
            watch_other_autoscalers(cx, &resources.name.namespace);
        }
        let is_current = resources.freshness(cx) == Freshness::Current && self.may_resize(cx);
        let snapshot = Snapshot {
            min_replicas: resources.policy().min_scale.max(1),
            is_a_functions: true,
            ..snapshot(resources.controller(), pods, &resources.name.namespace, is_current)
        };
        let (concurrency, around) = cx.concurrency();
        concurrency.observe(around, self.name(), policy, (snapshot, self.load()));
    }

    /// This returns when the function must next be reconciled for the sake of its scaling.
    pub(in crate::sources::fission) fn settle_load(&self, cx: &mut Context) -> Option<Time> {
        let (concurrency, around) = cx.concurrency();
        let is_governed = self.has_function() && concurrency.governs(self.name());
        is_governed.then(|| concurrency.settle(around, self.name(), self.load()))?
    }

    /// One owner scales a workload, so ebb waits until it knows that there is no HPA.
    pub(super) fn may_resize(&self, cx: &Context) -> bool {
        self.resources.autoscaler.as_ref().is_none_or(|it| it.managed.deleting)
            && self.resources.autoscaler_freshness(cx) > Freshness::Unlisted
            && !self.awaits_autoscalers(cx)
    }

    pub(in crate::sources::fission) fn awaits_autoscalers(&self, cx: &Context) -> bool {
        let of_others = Resource::unfiltered(Kind::HorizontalPodAutoscaler);
        self.scaling.as_ref().is_some_and(|it| it.policy.is_some())
            && cx.kube.freshness(of_others, &self.resources.name.namespace) == Freshness::Unlisted
    }

    fn load(&self) -> Load {
        let mut load = Load::default();
        self.backend.add_to(&mut load);
        load
    }
}
