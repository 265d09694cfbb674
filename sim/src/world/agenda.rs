//! The queue of future events, which is what moves virtual time on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ebb_core::Time;

/// What is going to happen, by time and then in the order in which it was added.
pub(super) struct Agenda<E> {
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    events: slab::Slab<E>,
    added: u64,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Self {
        Self { order: BinaryHeap::new(), events: slab::Slab::new(), added: 0 }
    }

    pub(super) fn add(&mut self, at: Time, event: impl Into<E>) {
        self.added += 1;
        self.order.push(Reverse((at, self.added, self.events.insert(event.into()))));
    }

    pub(super) fn pop_until(&mut self, end: Time) -> Option<(Time, E)> {
        let &Reverse((at, _, slot)) = self.order.peek().filter(|next| next.0.0 <= end)?;
        self.order.pop();
        Some((at, self.events.remove(slot)))
    }
}
