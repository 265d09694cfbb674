//! Decides whether the pods of a function that goes to sleep may skip their drain hook.
//!
//! The hook lets requests finish that ebb knows nothing of. When a function sleeps there is none at
//! the gateway, so the hook is needed only if a request could have come another way.

use std::time::Duration;

use super::Workload;
use crate::Time;
use crate::api::Name;
use crate::context::Context;

impl Workload {
    /// The names and UIDs of its pods, if none of them can have a request.
    pub(super) fn drained_pods(&self, cx: &Context) -> Vec<(Name, Name)> {
        let Some(Ok(blueprint)) = self.function.as_ref().map(|function| &function.spec.blueprint)
        else {
            return Vec::new();
        };
        let longest_request = Duration::from_secs(blueprint.pod.request_seconds);
        let may_be_open = |began: Time| cx.env.now < began + longest_request;
        let sees_all_requests = cx.config.gateway
            && !cx.config.routers
            && self.is_exposed()
            && !self
                .traffic
                .last_router_use
                .is_some_and(|used| may_be_open(used + cx.config.router_address_ttl))
            && !cx.peers.lost_at(cx.env.now).is_some_and(may_be_open);
        if !sees_all_requests || !blueprint.pod.may_be_hurried {
            return Vec::new();
        }
        self.pods.iter().map(|pod| (pod.name.clone(), pod.uid.clone())).collect()
    }

    pub(in crate::functions) fn take_drained_pods(&mut self) -> Vec<(Name, Name)> {
        std::mem::take(&mut self.traffic.drained)
    }
}
