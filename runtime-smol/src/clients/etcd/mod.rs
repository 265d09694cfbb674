//! Sends the core's requests to etcd over gRPC, once each.

mod connect;
mod messages;
mod translate;

use std::cell::{Cell, RefCell};
use std::error::Error;

use async_compat::Compat;
pub(crate) use connect::Access;
use connect::Transport;
use ebb_core::etcd::{Reply, Request};
use http::Uri;
use http::uri::PathAndQuery;
use messages::{CreateWatch, Login, LoginReply, Range, RangeReply, Watch, WatchReply};
use smol::future::FutureExt;
use smol::stream::{self, StreamExt};
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

const REPLY_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Etcd {
    transport: Transport,
    endpoints: Vec<Uri>,
    /// The endpoint in use. A failure moves it on.
    current: Cell<usize>,
    login: Option<Login>,
    token: RefCell<Option<AsciiMetadataValue>>,
    /// The token is current, or etcd has said that it needs none.
    logged_in: Cell<bool>,
}

enum Answer {
    Whole(Reply),
    Stream(Box<Streaming<WatchReply>>),
}

impl Etcd {
    /// No connection is made until the first request.
    pub(crate) fn new(access: Access) -> anyhow::Result<Self> {
        Ok(Self {
            transport: connect::transport(&access)?,
            endpoints: access.endpoints,
            current: Cell::new(0),
            login: access.login.map(|(name, password)| Login { name, password }),
            token: RefCell::default(),
            logged_in: Cell::new(false),
        })
    }

    /// Returns the last reply. A watch's earlier ones go to `deliver`.
    pub(crate) async fn exchange(&self, request: Request, deliver: impl Fn(Reply)) -> Reply {
        let index = self.current.get();
        let timeout = request.timeout();
        let timeout = async {
            smol::Timer::after(timeout).await;
            Err(Status::deadline_exceeded("no answer in time"))
        };
        let exchange = async {
            let mut stream = match self.send(&self.endpoints[index], request).or(timeout).await? {
                Answer::Whole(reply) => return Ok(reply),
                Answer::Stream(stream) => stream,
            };
            while let Some(reply) = stream.message().await? {
                deliver(Reply::Changes(translate::changes(reply)?));
                smol::future::yield_now().await;
            }
            Err(Status::unavailable("etcd closed the watch"))
        };
        Compat::new(exchange).await.unwrap_or_else(|status| self.on_failure(index, &status))
    }

    fn on_failure(&self, endpoint: usize, status: &Status) -> Reply {
        if self.current.get() == endpoint {
            self.current.set((endpoint + 1) % self.endpoints.len());
        }
        // etcd has more than one way to say that a token is no good.
        if matches!(
            status.code(),
            Code::Unauthenticated | Code::InvalidArgument | Code::PermissionDenied
        ) || is_auth_off(status)
        {
            self.token.take();
            self.logged_in.set(false);
        }
        let cause = std::iter::successors(status.source(), |&error| error.source()).last();
        Reply::Unknown(cause.map_or_else(|| status.message().to_owned(), ToString::to_string))
    }

    async fn log_in(&self, endpoint: &Uri, login: Login) -> Result<(), Status> {
        match self.call(endpoint, "/etcdserverpb.Auth/Authenticate", login).await {
            Ok(LoginReply { token }) => _ = self.token.replace(token.parse().ok()),
            // etcd's own client goes on without a token too, so that users can be set up first.
            Err(status) if is_auth_off(&status) => {}
            Err(status) => return Err(status),
        }
        self.logged_in.set(true);
        Ok(())
    }

    async fn send(&self, endpoint: &Uri, request: Request) -> Result<Answer, Status> {
        if let Some(login) = &self.login
            && !self.logged_in.get()
        {
            self.log_in(endpoint, login.clone()).await?;
        }
        let read = async |range: Range| {
            let RangeReply { header, kvs, more } =
                self.call(endpoint, "/etcdserverpb.KV/Range", range).await?;
            let entries = kvs.into_iter().map(translate::entry).collect();
            Ok::<_, Status>((entries, more, header.unwrap_or_default().revision))
        };
        let commit = async |transaction| {
            self.call(endpoint, "/etcdserverpb.KV/Txn", transaction).await.map(translate::outcome)
        };
        Ok(Answer::Whole(match request {
            Request::Range { start, end, limit } => {
                let (entries, more, _) = read(translate::range(start, end, limit)).await?;
                Reply::Range { entries, more }
            }
            Request::List { start, end, limit, revision } => {
                let (entries, more, revision) =
                    read(Range { revision, ..translate::range(start, end, limit) }).await?;
                Reply::Page { entries, more, revision }
            }
            Request::Newest { start, end } => {
                let sort_order = messages::SORT_DESCENDING;
                let sort_target = messages::SORT_BY_MOD_REVISION;
                let newest = Range {
                    sort_order,
                    sort_target,
                    keys_only: true,
                    ..translate::range(start, end, 1)
                };
                let (entries, more, _) = read(newest).await?;
                Reply::Range { entries, more }
            }
            Request::Transaction { guard, revision, writes } => {
                commit(translate::transaction(guard, revision, writes, Vec::new())).await?
            }
            Request::Consuming { guard, revision, writes, consumed } => {
                commit(translate::transaction(guard, revision, writes, consumed)).await?
            }
            Request::Watch { start, end, after } => {
                let create =
                    CreateWatch { key: start.0, range_end: end.0, start_revision: after + 1 };
                return self.watch(endpoint, create).await;
            }
            other => unreachable!(
                "this runtime is built with its core, and knows every request: {other:?}"
            ),
        }))
    }

    async fn watch(&self, endpoint: &Uri, create: CreateWatch) -> Result<Answer, Status> {
        let requests = stream::once(Watch { create: Some(create) }).chain(stream::pending());
        let (mut client, request) = self.prepare(endpoint, requests).await?;
        let method = PathAndQuery::from_static("/etcdserverpb.Watch/Watch");
        let response = client.streaming(request, method, ProstCodec::default()).await?;
        Ok(Answer::Stream(response.into_inner().into()))
    }

    async fn call<Q: prost::Message + 'static, A: prost::Message + Default + 'static>(
        &self,
        endpoint: &Uri,
        method: &'static str,
        message: Q,
    ) -> Result<A, Status> {
        let (mut client, request) = self.prepare(endpoint, message).await?;
        let response =
            client.unary(request, PathAndQuery::from_static(method), ProstCodec::default());
        response.await.map(tonic::Response::into_inner)
    }

    async fn prepare<Q>(
        &self,
        endpoint: &Uri,
        message: Q,
    ) -> Result<(Grpc<Transport>, tonic::Request<Q>), Status> {
        let mut request = tonic::Request::new(message);
        // A member that is cut off from its leader then fails at once, and the next is tried.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = self.token.borrow().clone() {
            request.metadata_mut().insert("token", token);
        }
        let mut client = Grpc::with_origin(self.transport.clone(), endpoint.clone())
            .max_decoding_message_size(REPLY_BYTES_MAX);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok((client, request))
    }
}

fn is_auth_off(status: &Status) -> bool {
    status.code() == Code::FailedPrecondition
        && status.message().contains("authentication is not enabled")
}
