//! Stands in for the function manager of openYuanrong, an open-source serverless platform.
//!
//! That manager does two things. It keeps a lease for each client *job*, and has the platform's
//! frontend kill the job's instances when the lease ends: that is [`frontend`], a bridge to ebb's
//! leases. And it manages *Pats*, which are custom resources that ask for gateway pods into a
//! tenant's network: that is [`pats`]. Both need to know the platform's running [`instances`].

mod etcd_watch;
mod frontend;
mod go_json;
mod instances;
mod pats;

pub use frontend::Export;
use frontend::Frontend;
use instances::Instances;
pub(crate) use instances::strip_secrets;
pub(crate) use pats::IDLE_PODS;
use pats::Pats;

use crate::LeaseConfig;
use crate::api::{Kind, Name, RequestId};
use crate::base::Env;
use crate::context::Context;
use crate::etcd::Reply;
use crate::leases::{HoldsAnything, Leases};

/// If neither the frontend nor Pats are turned on, this sends nothing.
pub(crate) struct Yuanrong {
    pub(crate) frontend: Frontend,
    pub(crate) pats: Option<Pats>,
    instances: Instances,
}

impl Yuanrong {
    pub(crate) fn new(config: Option<&LeaseConfig>) -> Self {
        let config = config.cloned().unwrap_or_default();
        Self {
            frontend: Frontend::new(config.yuanrong, config.term),
            pats: config.pats.then(Pats::default),
            instances: Instances::new(config.az_prefix),
        }
    }

    /// The kind that must be watched, in all namespaces.
    pub(crate) fn watch(&self) -> Option<(Kind, Option<Name>)> {
        self.pats.as_ref().map(|_| (Kind::Pat, None))
    }

    /// This gives back a reply to a request that was sent by another part of the core.
    pub(crate) fn on_etcd_reply(
        &mut self,
        env: &mut Env,
        id: RequestId,
        reply: Reply,
    ) -> Option<Reply> {
        let reply = self.instances.on_reply(env, id, reply)?;
        self.frontend.on_reply(env, id, reply)
    }

    /// Gives the leases their turn, with the frontend as their bridge.
    pub(crate) fn work_with(
        &mut self,
        env: &mut Env,
        leases: &mut Leases,
        leaving: bool,
        holds_anything: HoldsAnything<'_>,
    ) {
        let Self { frontend, pats, instances } = self;
        let needs_instances = (frontend.is_enabled() || pats.is_some()) && leases.is_leading();
        instances.work(env, needs_instances, leases.is_serving(env));
        frontend.follow(env, leases);
        if leases.is_leading() && !leaving {
            frontend.work(env, instances, &mut leases.bridged(holds_anything));
        }
        leases.work(env, &mut frontend.bridge(instances), leaving, holds_anything);
        frontend.follow(env, leases);
        frontend.set_timer(env);
    }

    /// Only the process that `leads` the leases acts on Pats.
    pub(crate) fn work_on_pats(&mut self, cx: &mut Context, leads: bool) {
        match &mut self.pats {
            Some(pats) => pats.work(cx, &mut self.instances, leads),
            None => while self.instances.poll_changed_pod().is_some() {},
        }
    }

    pub(crate) fn on_step_down(&mut self, env: &mut Env) {
        self.frontend.reset(env);
        self.instances.work(env, false, false);
    }
}
