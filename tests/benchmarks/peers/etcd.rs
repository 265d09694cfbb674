//! etcd's own leases, over gRPC.

use futures_util::{StreamExt, stream};
use hyper_util::client::legacy::Client as Transport;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tokio::sync::mpsc;
use tonic::client::Grpc;
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

#[derive(Clone)]
pub(crate) struct Connection(Grpc<Transport<HttpConnector, tonic::body::Body>>);

#[derive(Clone, PartialEq, Message)]
struct Grant {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int64, tag = "2")]
    id: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Renewed {
    #[prost(int64, tag = "3")]
    seconds: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(int64, tag = "3")]
    lease: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Watch {
    #[prost(message, optional, tag = "1")]
    create: Option<Range>,
}

#[derive(Clone, PartialEq, Message)]
struct Range {
    #[prost(string, tag = "1")]
    start: String,
    #[prost(string, tag = "2")]
    end: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Events {
    #[prost(message, repeated, tag = "11")]
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Event {
    #[prost(bool, tag = "1")]
    pub(crate) deleted: bool,
    #[prost(message, required, tag = "2")]
    pub(crate) entry: Entry,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub(crate) key: String,
    #[prost(string, tag = "5")]
    pub(crate) value: String,
}

/// One client's stream of renewals, each of which waits for the last one's answer.
pub(crate) struct KeepAlive(mpsc::Sender<i64>, Streaming<Renewed>);

impl Connection {
    fn new(url: &str) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        let transport = Transport::builder(TokioExecutor::new()).http2_only(true).build(tcp);
        Self(Grpc::with_origin(transport, url.parse().unwrap()))
    }

    pub(crate) async fn open(url: &str) -> Self {
        let mut connection = Self::new(url);
        connection.call("/etcdserverpb.Maintenance/Status", ()).await;
        connection
    }

    pub(crate) async fn grant(&mut self, id: i64, seconds: i64) {
        self.call("/etcdserverpb.Lease/LeaseGrant", Grant { seconds, id }).await;
    }

    pub(crate) async fn attach(&mut self, key: String, lease: i64) {
        self.call("/etcdserverpb.KV/Put", Put { key, lease }).await;
    }

    pub(crate) async fn watch(&mut self, folder: &str) -> Streaming<Events> {
        let create = Some(Range { start: format!("{folder}/"), end: format!("{folder}0") });
        let requests = Request::new(stream::iter([Watch { create }]).chain(stream::pending()));
        self.0.ready().await.unwrap();
        let path = "/etcdserverpb.Watch/Watch".parse().unwrap();
        self.0.streaming(requests, path, ProstCodec::default()).await.unwrap().into_inner()
    }

    /// etcd answers only once it has been sent something, so it begins with a renewal.
    pub(crate) async fn keep_alive(&mut self, first: i64) -> KeepAlive {
        let (sender, mut ids) = mpsc::channel(1);
        sender.send(first).await.unwrap();
        let requests = Request::new(stream::poll_fn(move |cx| ids.poll_recv(cx)).boxed());
        self.0.ready().await.unwrap();
        let path = "/etcdserverpb.Lease/LeaseKeepAlive".parse().unwrap();
        let mut replies: Streaming<Renewed> =
            self.0.streaming(requests, path, ProstCodec::default()).await.unwrap().into_inner();
        replies.message().await.unwrap();
        KeepAlive(sender, replies)
    }

    async fn call(&mut self, path: &str, message: impl Message + 'static) {
        self.0.ready().await.unwrap();
        let codec = ProstCodec::<_, ()>::default();
        self.0.unary(Request::new(message), path.parse().unwrap(), codec).await.unwrap();
    }
}

impl KeepAlive {
    pub(crate) async fn renew(&mut self, id: i64) {
        self.0.send(id).await.unwrap();
        assert!(self.1.message().await.unwrap().unwrap().seconds > 0);
    }
}
