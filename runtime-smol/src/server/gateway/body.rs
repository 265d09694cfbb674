//! Bodies pass through frame by frame, so a slow reader slows the writer.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::connection::Admission;
use super::pool::Checkout;
use crate::server::driver::OpenCall;

type Polled = Poll<Option<Result<Frame<Bytes>, hyper::Error>>>;

/// One request. It is open, and keeps its function awake, until both of its bodies are dropped.
pub(super) struct InFlight {
    pub(super) call: OpenCall,
    pub(super) admission: Admission,
    /// How the request's body last fared, and when it last moved.
    pub(super) upload: Cell<(Upload, Instant)>,
}

impl InFlight {
    pub(super) fn new(call: OpenCall, admission: Admission) -> Rc<Self> {
        Rc::new(Self { call, admission, upload: Cell::new((Upload::Moving, Instant::now())) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upload {
    Moving,
    AwaitingClient,
    Broken,
}

pub(super) struct ResponseBody {
    inner: Incoming,
    in_flight: Rc<InFlight>,
    _checkout: Checkout,
    /// It has given a frame, and has not been asked for the next.
    unread: bool,
}

impl ResponseBody {
    pub(super) fn new(inner: Incoming, checkout: Checkout, in_flight: Rc<InFlight>) -> Self {
        Self { inner, in_flight, _checkout: checkout, unread: false }
    }

    fn set_unread(&mut self, unread: bool) {
        self.in_flight
            .admission
            .client
            .owes_reading(std::mem::replace(&mut self.unread, unread), unread);
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        self.set_unread(false);
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let polled = Pin::new(&mut self.inner).poll_frame(cx);
        self.set_unread(polled.is_ready());
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
