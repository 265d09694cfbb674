//! The gateway: a streaming reverse proxy. The core says when and where each request goes, and
//! never sees its bytes. A second instance of it serves the HTTP ports of managed Services.

mod address;
mod alarm;
mod body;
mod connection;
mod exchange;
mod failure;
mod headers;
mod interim;
mod mesh;
mod own_answers;
mod pod_socket;
mod pool;
mod service;
mod transport;
mod tunnel;
mod unserved;
mod upload;
mod waiting_page;

use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub(crate) use address::Addressing;
use body::{InFlight, ResponseBody};
use bytes::Bytes;
use connection::Admission;
use ebb_core::api::{Name, ObjectName};
use ebb_core::{Call, Destination};
use exchange::{Cold, Exchanged, Outbound, ask_destination, exchange};
use failure::Failure;
use headers::Origin;
use http::header::{AUTHORIZATION, UPGRADE};
use http::uri::PathAndQuery;
use http::{Request, Response, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::upgrade::OnUpgrade;
use hyper_util::server::conn::auto::Builder;
use pool::Pool;
pub(crate) use service::ServicePort;
use sha2::{Digest, Sha256};
use smol::LocalExecutor;
use smol::future::poll_once;
use tracing::Instrument;
use transport::Spawner;
use unserved::{Unserved, describe_client};
use upload::RequestBody;
pub(crate) use waiting_page::WaitingPage;

use crate::net::headers::{bearer_token, trace_id};
use crate::net::socket::Sockets;
use crate::server::driver::Driver;
use crate::telemetry::{GatewayMetrics, Shed};

type Reply = Response<Either<ResponseBody, Full<Bytes>>>;

pub(crate) struct Gateway {
    driver: Rc<Driver>,
    addressing: Option<Addressing>,
    behind_proxy: bool,
    spawner: Spawner,
    builder: Builder<Spawner>,
    pool: Rc<Pool>,
    idle_timeout: Duration,
    waiting_page: WaitingPage,
    metrics: GatewayMetrics,
}

/// How the gateway treats its clients.
pub(crate) struct Options {
    /// This is `None` for managed Services, whose requests pass unchanged.
    pub(crate) addressing: Option<Addressing>,
    pub(crate) behind_proxy: bool,
    pub(crate) idle_timeout: Duration,
    /// How many idle connections to pods it may keep.
    pub(crate) pool_size: usize,
    pub(crate) waiting_page: WaitingPage,
}

/// What is known of a request, for the metrics and the log.
#[derive(Default)]
struct RequestRecord {
    function: Option<ObjectName>,
    cold: Cold,
}

impl Gateway {
    pub(crate) fn new(
        driver: Rc<Driver>,
        Options { addressing, behind_proxy, idle_timeout, pool_size, waiting_page }: Options,
        metrics: GatewayMetrics,
        (executor, sockets): (Rc<LocalExecutor<'static>>, Sockets),
    ) -> Self {
        let spawner = Spawner(executor);
        let builder = connection::builder(spawner.clone(), addressing.is_none());
        let pool = Pool::new(spawner.clone(), sockets, pool_size, addressing.is_none());
        Self {
            driver,
            addressing,
            behind_proxy,
            spawner,
            builder,
            pool,
            idle_timeout,
            waiting_page,
            metrics,
        }
    }

    async fn answer(&self, request: Request<Incoming>, admission: Admission) -> Reply {
        if let Some(service) = admission.client.service.clone() {
            // Boxed, so that the future of a function's request does not grow by this one.
            return Box::pin(self.answer_for_service(request, admission, &service)).await;
        } else if self.is_health_check(&request) {
            return self.answer_health_check(request.uri().path()).await.map(Either::Right);
        }
        let began = Instant::now();
        let mut record = RequestRecord::default();
        let trace = trace_id(request.headers());
        let access = self.metrics.access_log.begin(&admission.client.address, &request);
        // The path and the query are left out, because they can hold secrets.
        let span = tracing::debug_span!("request", method = %request.method(), trace_id = trace.as_deref(), function = tracing::field::Empty);
        let result = self
            .forward(request, admission, trace.clone(), &mut record)
            .instrument(span.clone())
            .await;
        let failure = result.as_ref().err().and_then(Unserved::failure);
        let mut reply = result.unwrap_or_else(|unserved| {
            unserved.into_response(&self.waiting_page, Failure::into_response).map(Either::Right)
        });
        if let Some((connected, cluster)) = record.cold {
            headers::add_timing(reply.headers_mut(), connected - began, cluster);
        }
        let function =
            if failure.is_none_or(Failure::has_function) { record.function.as_ref() } else { None };
        span.record("function", function.map(tracing::field::display));
        self.metrics.count(
            function,
            reply.status().as_u16(),
            record.cold.is_some(),
            began.elapsed(),
        );
        if let Some(access) = access {
            access.end(function, reply.status().as_u16(), began.elapsed());
        }
        if let Some(full @ (Failure::FULL | Failure::EXHAUSTED)) = failure {
            self.metrics.overload.count(Shed::Request, full.line.trim_end());
        }
        if let Some(Failure { status, line }) = failure {
            let function = function.map(tracing::field::display);
            let trace_id = trace.as_deref();
            tracing::debug!(
                function,
                status = status.as_u16(),
                trace_id,
                "gateway: {}",
                line.trim_end()
            );
        }
        reply
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
        admission: Admission,
        trace: Option<Name>,
        record: &mut RequestRecord,
    ) -> Result<Reply, Unserved> {
        let (mut head, body) = request.into_parts();
        let host = headers::host(&head)?;
        let uri = std::mem::take(&mut head.uri);
        let upgrade = headers::clean_request(&mut head)?;
        let addressing = self.addressing.as_ref().ok_or(Failure::NO_SUCH_FUNCTION)?;
        let addressee =
            addressing.find(host.host(), uri.path_and_query().map_or("", PathAndQuery::as_str))?;
        if let Some(redirect) = own_answers::redirect_to_folder(&head, &addressee) {
            return Ok(redirect.map(Either::Right));
        }
        let origin = Origin {
            peer: &admission.client.address,
            host: &host,
            prefix: addressee.prefix,
            trusted: self.behind_proxy,
        };
        let forwarded_for =
            if self.behind_proxy { headers::forwarded_for(&head.headers) } else { None };
        headers::add_origin(&mut head, &origin);
        let slash = if addressee.rest.starts_with('/') { "" } else { "/" };
        let path = PathAndQuery::try_from([slash, addressee.rest].concat());
        head.uri = path.map_err(|_| Failure::NO_SUCH_FUNCTION)?.into();

        let token = head
            .headers
            .get(AUTHORIZATION)
            .and_then(bearer_token)
            .map(|token| hex::encode(Sha256::digest(token)));
        self.driver.spans().inspect(|spans| spans.note_caller(&head.headers));
        let client = describe_client(forwarded_for.unwrap_or(admission.client.ip), &head);
        let call = Call::ForwardFrom { function: addressee.function.clone(), token, trace, client };
        let client_side = upgrade.as_ref().and(head.extensions.remove::<OnUpgrade>());
        let in_flight = InFlight::new(self.driver.open_call(), admission);
        let body = RequestBody::new(body, &in_flight);
        let outbound =
            Outbound { request: Request::from_parts(head, body), upgrade, is_for_service: false };
        let destination =
            self.find_destination(&in_flight, call, addressee.function, record).await?;
        let exchanged =
            exchange(&self.pool, &in_flight, destination, outbound, &mut record.cold).await?;
        Ok(self.relay(exchanged, client_side, in_flight)?)
    }

    /// A function's metrics are created when the core accepts a request for it, even one that it holds.
    /// The function exists at that moment, which is not certain after any wait.
    async fn find_destination(
        &self,
        in_flight: &InFlight,
        call: Call,
        function: ObjectName,
        record: &mut RequestRecord,
    ) -> Result<Destination, Unserved> {
        let mut asking = pin!(ask_destination(in_flight, call));
        let prompt = poll_once(&mut asking).await;
        if !matches!(prompt, Some(Err(Unserved::Failed(failure))) if !failure.has_function()) {
            self.metrics.begin(record.function.insert(function));
        }
        match prompt {
            Some(answer) => answer,
            None => asking.await,
        }
    }

    fn relay(
        &self,
        exchanged: Exchanged,
        client_side: Option<OnUpgrade>,
        in_flight: Rc<InFlight>,
    ) -> Result<Reply, Failure> {
        let mut response = match exchanged {
            Exchanged::Whole(response) => response.map(|body| Either::Right(body.into())),
            Exchanged::Streaming(response, checkout) => response
                .map(|body| Either::Left(ResponseBody::new(body, checkout, in_flight.clone()))),
        };
        let protocol = response.headers().get(UPGRADE).cloned();
        headers::clean_response(response.headers_mut())?;
        *response.version_mut() = Version::default();
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let (client_side, protocol) = client_side.zip(protocol).ok_or(Failure::BROKEN)?;
            headers::add_upgrade(response.headers_mut(), protocol);
            self.spawner.execute(tunnel::carry(
                client_side,
                hyper::upgrade::on(&mut response),
                in_flight,
            ));
        }
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_client_sends_its_path_is_kept_whole_and_its_address_is_the_true_one() {
        let addressing =
            Addressing { url: http::Uri::default(), domain: Some("fn.example".into()) };
        let passed = crate::net::random_requests::heads().filter_map(|mut head| {
            let host = headers::host(&head).ok()?;
            let path = head.uri.to_string();
            headers::clean_request(&mut head).ok()?;
            let address::Addressee { prefix, rest, .. } =
                addressing.find(host.host(), &path).ok()?;
            let origin = Origin {
                peer: &"192.0.2.9".try_into().unwrap(),
                host: &host,
                prefix,
                trusted: false,
            };
            headers::add_origin(&mut head, &origin);
            assert_eq!([prefix, rest].concat(), path);
            assert_eq!(Vec::from_iter(head.headers.get_all("x-forwarded-for")), ["192.0.2.9"]);
            let banned = ["connection", "upgrade", "transfer-encoding", "x_forwarded_for"];
            assert!(!banned.iter().any(|name| head.headers.contains_key(*name)), "{head:?}");
            Some(())
        });
        assert!(passed.count() > 100);
    }
}
