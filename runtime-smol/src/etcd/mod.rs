//! Sends the core's requests to etcd over gRPC, once each.

mod connect;
mod messages;

use std::cell::{Cell, RefCell};
use std::error::Error;

use async_compat::Compat;
pub(crate) use connect::Access;
use connect::Transport;
use ebb_core::etcd::{Bytes, Entry, Reply, Request};
use http::Uri;
use http::uri::PathAndQuery;
use messages::{
    Compare, KeyValue, Login, LoginReply, Operation, Put, Range, RangeReply, Transaction,
    TransactionReply,
};
use smol::future::FutureExt;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Status};

const REPLY_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Etcd {
    transport: Transport,
    endpoints: Vec<Uri>,
    /// The endpoint in use. A failure moves it on.
    current: Cell<usize>,
    login: Option<Login>,
    token: RefCell<Option<AsciiMetadataValue>>,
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
        })
    }

    pub(crate) async fn exchange(&self, request: Request) -> Reply {
        let (index, timeout) = (self.current.get(), request.timeout());
        let timeout = async {
            smol::Timer::after(timeout).await;
            Err(Status::deadline_exceeded("no answer in time"))
        };
        Compat::new(self.send(&self.endpoints[index], request)).or(timeout).await.unwrap_or_else(
            |status| {
                self.current.set((index + 1) % self.endpoints.len());
                // etcd has more than one way to say that a token is no good.
                if matches!(
                    status.code(),
                    Code::Unauthenticated | Code::InvalidArgument | Code::PermissionDenied
                ) {
                    self.token.take();
                }
                let cause = std::iter::successors(status.source(), |&error| error.source()).last();
                Reply::Unknown(
                    cause.map_or_else(|| status.message().to_owned(), ToString::to_string),
                )
            },
        )
    }

    async fn send(&self, endpoint: &Uri, request: Request) -> Result<Reply, Status> {
        if let Some(login) = self.login.clone().filter(|_| self.token.borrow().is_none()) {
            let LoginReply { token } =
                self.call(endpoint, "/etcdserverpb.Auth/Authenticate", login).await?;
            self.token.replace(token.parse().ok());
        }
        let entry = |stored: KeyValue| {
            Entry::new(Bytes(stored.key), Bytes(stored.value), stored.mod_revision)
        };
        match request {
            Request::Range { start, end, limit } => {
                let range = Range { key: start.0, range_end: end.0, limit: limit.into() };
                let RangeReply { kvs, more } =
                    self.call(endpoint, "/etcdserverpb.KV/Range", range).await?;
                Ok(Reply::Range { entries: kvs.into_iter().map(entry).collect(), more })
            }
            Request::Transaction { guard, revision, writes } => {
                let reply: TransactionReply = self
                    .call(endpoint, "/etcdserverpb.KV/Txn", transaction(guard, revision, writes))
                    .await?;
                let mut found = reply
                    .responses
                    .into_iter()
                    .filter_map(|reply| reply.range)
                    .flat_map(|range| range.kvs);
                Ok(match reply.header.filter(|_| reply.succeeded) {
                    Some(header) => Reply::Committed(header.revision),
                    None => Reply::Refused(found.next().map(entry)),
                })
            }
            other => unreachable!(
                "this runtime is built with its core, and knows every request: {other:?}"
            ),
        }
    }

    async fn call<Q: prost::Message + 'static, A: prost::Message + Default + 'static>(
        &self,
        endpoint: &Uri,
        method: &'static str,
        message: Q,
    ) -> Result<A, Status> {
        let mut request = tonic::Request::new(message);
        // A member that is cut off from its leader then fails at once, and the next is tried.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = self.token.borrow().clone() {
            request.metadata_mut().insert("token", token);
        }
        let mut client = tonic::client::Grpc::with_origin(self.transport.clone(), endpoint.clone())
            .max_decoding_message_size(REPLY_BYTES_MAX);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let codec = tonic_prost::ProstCodec::default();
        client
            .unary(request, PathAndQuery::from_static(method), codec)
            .await
            .map(tonic::Response::into_inner)
    }
}

fn transaction(
    Bytes(guard): Bytes,
    revision: i64,
    writes: Vec<(Bytes, Option<Bytes>)>,
) -> Transaction {
    let only = |key| Some(Range { key, ..Range::default() });
    let write = |(Bytes(key), value)| match value {
        Some(Bytes(value)) => Operation { put: Some(Put { key, value }), ..Operation::default() },
        None => Operation { delete: only(key), ..Operation::default() },
    };
    Transaction {
        compare: vec![Compare {
            target: messages::TARGET_MOD_REVISION,
            key: guard.clone(),
            mod_revision: Some(revision),
        }],
        success: writes.into_iter().map(write).collect(),
        failure: vec![Operation { range: only(guard), ..Operation::default() }],
    }
}
