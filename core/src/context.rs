use crate::base::Env;
use crate::cluster::Cluster;
use crate::replicas::{Duty, Peers};
use crate::{Config, Time};

/// What the machine lends to its parts, and all that they share.
pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) env: Env,
    pub(crate) cluster: Cluster,
    /// Until then this process alone holds the leases, so what it knows of them is true.
    pub(crate) leases_known_until: Time,
    pub(crate) duty: Duty,
    /// This replica cannot see the cluster, although the leader can.
    pub(crate) cut_off: bool,
    pub(crate) peers: Peers,
}
