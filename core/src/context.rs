//! The state that the machine shares with the parts that manage Kubernetes objects.

use crate::base::Env;
use crate::election::{Followers, Role};
use crate::groups::Groups;
use crate::kube::Kube;
use crate::policy::Defaults;
use crate::{Config, Time};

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
}
