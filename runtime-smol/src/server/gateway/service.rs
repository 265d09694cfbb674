//! Passes on the requests that arrive on an HTTP port of a managed Service. The port says where they go,
//! so nothing in them is changed but the headers that concern one connection.

use std::time::Instant;

use ebb_core::Call;
use ebb_core::api::{Name, ObjectName};
use http::header::{AUTHORIZATION, CONNECTION, HOST};
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use super::body::InFlight;
use super::connection::Admission;
use super::exchange::{Cold, Outbound, ask_destination, exchange};
use super::failure::Failure;
use super::unserved::{Unserved, describe_client};
use super::upload::RequestBody;
use super::{Gateway, Reply, headers};
use crate::net::headers::trace_id;
use crate::telemetry::Shed;

/// One of the ports on which ebb listens for a Service.
pub(crate) struct ServicePort {
    pub(crate) number: u16,
    /// What the log and the metrics call the Service, such as `team/service/web`.
    pub(crate) service: ObjectName,
}

impl Gateway {
    pub(super) async fn answer_for_service(
        &self,
        request: Request<Incoming>,
        admission: Admission,
        port: &ServicePort,
    ) -> Reply {
        let began = Instant::now();
        let access = self.metrics.access_log.begin(&admission.client.address, &request);
        let trace = trace_id(request.headers());
        let mut cold = None;
        let result =
            self.forward_to_service(request, admission, (port.number, trace), &mut cold).await;
        let of_failure = |failure| {
            if matches!(failure, Failure::FULL | Failure::EXHAUSTED) {
                self.metrics.overload.count(Shed::Request, failure.line.trim_end());
            }
            let failure =
                if failure == Failure::NO_SUCH_FUNCTION { Failure::NO_WORKLOAD } else { failure };
            failure.into_service_response()
        };
        let reply = result.unwrap_or_else(|unserved| {
            unserved.into_response(&self.waiting_page, of_failure).map(Either::Right)
        });
        let status = reply.status().as_u16();
        self.metrics.count(Some(&port.service), status, cold.is_some(), began.elapsed());
        if let Some(access) = access {
            access.end(Some(&port.service), status, began.elapsed());
        }
        reply
    }

    async fn forward_to_service(
        &self,
        request: Request<Incoming>,
        admission: Admission,
        (port, trace): (u16, Option<Name>),
        cold: &mut Cold,
    ) -> Result<Reply, Unserved> {
        let (mut head, body) = request.into_parts();
        let host = headers::host(&head)?;
        // HTTP/1.0 needs no host, but the pod is spoken to in HTTP/1.1.
        if head.uri.authority().is_none() && !head.headers.contains_key(HOST) {
            head.headers.extend(HeaderValue::from_str(host.as_str()).map(|host| (HOST, host)));
        }
        let upgrade = headers::clean_request(&mut head)?;
        if authenticates_the_connection(&head.headers) {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.driver.spans().inspect(|spans| spans.note_caller(&head.headers));
        let call =
            Call::Connect { port, client: describe_client(admission.client.ip, &head), trace };
        let client_side = upgrade.as_ref().and(head.extensions.remove::<OnUpgrade>());
        let in_flight = InFlight::new(self.driver.open_call(), admission);
        let body = RequestBody::new(body, &in_flight);
        let outbound =
            Outbound { request: Request::from_parts(head, body), upgrade, is_for_service: true };
        let destination = ask_destination(&in_flight, call).await?;
        let exchanged = exchange(&self.pool, &in_flight, destination, outbound, cold).await?;
        Ok(self.relay(exchanged, client_side, in_flight)?)
    }
}

/// After NTLM or Negotiate the pod may trust the whole connection, so no other client's request may follow on it.
fn authenticates_the_connection(headers: &HeaderMap) -> bool {
    let scheme = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.as_bytes().split(|&byte| byte == b' ').next());
    scheme
        .is_some_and(|it| it.eq_ignore_ascii_case(b"ntlm") || it.eq_ignore_ascii_case(b"negotiate"))
}
