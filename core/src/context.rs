//! The state that the machine shares with the parts that manage Kubernetes objects.

use crate::api::ObjectName;
use crate::base::Env;
use crate::concurrency::{Concurrency, Surroundings};
use crate::election::{Followers, Role};
use crate::groups::Groups;
use crate::kube::Kube;
use crate::namespaces::Namespaces;
use crate::policy::Defaults;
use crate::prober::Prober;
use crate::{Cause, Config, Reason, Time};

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) env: Env,
    pub(crate) kube: Kube,
    /// Until this time no other process can change a lease, so what this one knows of them is true.
    pub(crate) leases_known_until: Time,
    pub(crate) role: Role,
    /// This replica cannot reach the API server, although the leader can.
    pub(crate) cut_off: bool,
    pub(crate) followers: Followers,
    pub(crate) defaults: Defaults,
    pub(crate) groups: Groups,
    pub(crate) namespaces: Namespaces,
    pub(crate) concurrency: Concurrency,
    pub(crate) prober: Prober,
}

impl Context {
    pub(crate) fn concurrency(&mut self) -> (&mut Concurrency, Surroundings<'_>) {
        let Self { concurrency, env, kube, followers, role, .. } = self;
        (concurrency, Surroundings { env, kube, followers, may_write: role.writes() })
    }

    /// A request has begun or ended. This returns true if the workload must be reconciled for the sake of its scaling.
    pub(crate) fn count_request(&mut self, workload: &ObjectName, change: isize) -> bool {
        self.concurrency.count_request(self.env.now, self.role.writes(), workload, change)
    }

    pub(crate) fn watches_functions(&self, namespace: &str) -> bool {
        self.config.is_named_for_functions(namespace)
            || self.namespaces.scope(namespace).watches_functions
    }

    pub(crate) fn watches_services(&self, namespace: &str) -> bool {
        self.config.is_named_for_services(namespace)
            || self.namespaces.scope(namespace).watches_services
    }

    /// The answer to a call about a namespace that is not watched.
    pub(crate) fn unwatched(&self, namespace: &str) -> Cause {
        let not_found = || Cause::new(Reason::NotFound, "ebb does not watch that namespace");
        self.namespaces.why_unwatched(&self.kube, namespace).unwrap_or_else(not_found)
    }
}
