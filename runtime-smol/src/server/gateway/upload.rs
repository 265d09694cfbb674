//! A request's body on its way to a pod. Its beginning can be kept, to be sent again if the pod
//! turns the request away unread.

use std::cell::RefCell;
use std::error::Error;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::body::{InFlight, Upload};

const KEPT_BYTES_MAX: usize = 64 << 10;

pub(super) struct RequestBody {
    /// Absent if the request has no body. Copies share it.
    source: Option<Rc<RefCell<Source>>>,
    /// How many bytes this copy has given.
    position: usize,
}

struct Source {
    incoming: Incoming,
    in_flight: Rc<InFlight>,
    /// How many bytes have been taken from the client.
    taken: usize,
    /// All of those, until they are too many or no copy needs them.
    kept: Option<Vec<u8>>,
    ended: bool,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, in_flight: &Rc<InFlight>) -> Self {
        let source = (!incoming.is_end_stream()).then(|| {
            let in_flight = in_flight.clone();
            let source =
                Source { incoming, in_flight, taken: 0, kept: Some(Vec::new()), ended: false };
            Rc::new(RefCell::new(source))
        });
        Self { source, position: 0 }
    }

    pub(super) fn copy(&self) -> Self {
        Self { source: self.source.clone(), position: 0 }
    }

    /// Whether a copy can still give the body from its beginning.
    pub(super) fn is_whole(&self) -> bool {
        self.source.as_ref().is_none_or(|source| source.borrow().kept.is_some())
    }
}

impl Source {
    fn note(&mut self, frame: &Frame<Bytes>, has_copies: bool) {
        self.taken += frame.data_ref().map_or(0, Bytes::len);
        match (frame.data_ref(), &mut self.kept) {
            (Some(data), Some(kept)) if has_copies && self.taken <= KEPT_BYTES_MAX => {
                kept.extend_from_slice(data);
            }
            _ => self.kept = None,
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { source: Some(shared), position } = self.get_mut() else {
            return Poll::Ready(None);
        };
        let mut source = shared.borrow_mut();
        if *position < source.taken {
            let missed =
                source.kept.as_ref().map(|kept| Bytes::copy_from_slice(&kept[*position..]));
            *position = source.taken;
            return Poll::Ready(Some(
                missed.map(Frame::data).ok_or("the body was not kept".into()),
            ));
        } else if source.ended {
            return Poll::Ready(None);
        }
        let polled = Pin::new(&mut source.incoming).poll_frame(cx);
        let upload = &source.in_flight.upload;
        upload.set(match &polled {
            Poll::Pending => (Upload::AwaitingClient, upload.get().1),
            Poll::Ready(Some(Err(_))) => (Upload::Broken, Instant::now()),
            Poll::Ready(_) => (Upload::Moving, Instant::now()),
        });
        let Some(frame) = ready!(polled).transpose()? else {
            source.ended = true;
            return Poll::Ready(None);
        };
        source.note(&frame, Rc::strong_count(shared) > 1);
        *position = source.taken;
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.source.as_deref().map(RefCell::borrow).is_none_or(|source| {
            self.position == source.taken && (source.ended || source.incoming.is_end_stream())
        })
    }

    fn size_hint(&self) -> SizeHint {
        let Some(source) = self.source.as_deref().map(RefCell::borrow) else {
            return SizeHint::with_exact(0);
        };
        let missed = (source.taken - self.position) as u64;
        let rest = source.incoming.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(missed + rest))
    }
}
