//! Describes a scenario's client to ebb, in the same way for the gateway and for Services.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName};
use ebb_core::{Answer, CallId};

use super::Context;
use super::kubernetes::users;
use crate::model::POD_NETWORK;
use crate::model::fact::{Fact, Visit};
use crate::scenario::Client;

/// A pod makes no connection in its first moments, in which ebb may not have heard of its address.
const WARM_UP: Duration = Duration::from_secs(1);
const RELOAD_AFTER: Duration = Duration::from_secs(1);

/// A client that is about to call, with the workload and the id of the pod in which it runs.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) client: Client,
    pod: Option<(ObjectName, u64)>,
}

impl Visitor {
    /// This returns `None` if the client runs in a workload that has no ready pod.
    pub(super) fn new(cx: &Context<'_>, client: &Client) -> Option<Self> {
        let Some(workload) = &client.pod_of else {
            return Some(Self { client: client.clone(), pod: None });
        };
        let workload = users::resolve(cx, Kind::Deployment, &workload.0);
        let is_warm = |at| at + WARM_UP <= cx.model.now;
        let mut pods = cx.model.fleets.get(&workload)?.pods.iter();
        let id = pods.find(|pod| pod.is_ready() && pod.listens_at.is_some_and(is_warm))?.id;
        Some(Self { client: client.clone(), pod: Some((workload, id)) })
    }

    /// Tells the checker who makes this call, and returns what ebb's runtime would see of them.
    pub(super) fn arrive(
        &self,
        cx: &mut Context<'_>,
        call: CallId,
        entrance: &ObjectName,
        is_http: bool,
    ) -> ebb_core::Client {
        let client = &self.client;
        let pod_of = self.pod.as_ref().map(|(workload, _)| workload);
        cx.observe(Fact::Visit(&Visit { call, entrance, client, is_http, pod_of }));
        let of_pod = |id: u64| IpAddr::from(Ipv6Addr::from(POD_NETWORK | u128::from(id)));
        let seen =
            ebb_core::Client::new(self.pod.as_ref().map_or(client.address(), |it| of_pod(it.1)));
        match is_http {
            true => {
                seen.with_request(client.method(), client.path(), &client.agent, client.browser)
            }
            false => seen,
        }
    }

    /// Whether the pod in which the client ran has gone, so that nobody waits for an answer.
    pub(super) fn has_left(&self, cx: &Context<'_>) -> bool {
        self.pod.as_ref().is_some_and(|(workload, id)| !cx.model.has_pod(workload, *id))
    }
}

/// Notes an answer that ebb has given in place of a pod, and says when the client asks again.
pub(super) fn on_own_answer(
    cx: &mut Context<'_>,
    entrance: &ObjectName,
    answer: &Answer,
) -> Option<Duration> {
    let is_page = matches!(answer, Answer::Starting(_));
    cx.observe(Fact::AnsweredByEbb { entrance, is_page });
    (is_page && !cx.storm_is_over).then_some(RELOAD_AFTER)
}
