//! Decides which connections a full listener keeps.
//!
//! A connection is *busy* while ebb works on a request of it, and *idle* otherwise. That includes
//! the time in which it sends a request slowly. An idle connection gives way to a new one, and
//! ordinary requests may not make all connections busy. So a probe or a renewal always finds room.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Shutdown;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use async_channel::Receiver;

use crate::net::socket::Socket;

/// A connection gets this long to send a request before a newer one may take its place.
const GRACE: Duration = Duration::from_millis(50);
/// It gets this long if it still has bytes to be read or written.
const GRACE_IN_TRANSFER: Duration = Duration::from_secs(5);
/// A connection that has been told to close keeps its descriptor until its task has run.
const CLOSING_MAX: usize = 16;

/// What a request is for, which decides how much of the listener such requests may fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A call about one lease, or a follower's report.
    Lease,
    Other,
}

/// The connections of one listener, or of several that share a limit.
pub(crate) struct Slots {
    max: usize,
    open: Cell<usize>,
    busy: Cell<usize>,
    evicted: Cell<usize>,
    /// The idle connections, oldest first: ordinary ones, and those that last carried a lease call.
    idle: RefCell<[BTreeMap<u64, Weak<Slot>>; 2]>,
    arrivals: Cell<u64>,
}

/// Whether a new connection can be taken.
#[derive(Debug, PartialEq)]
pub(super) enum Room {
    Free,
    /// An idle connection has been closed for it.
    Made,
    /// There will be room after this long.
    After(Duration),
    /// Every connection is busy.
    None,
}

/// One connection's place at its listener.
pub(crate) struct Slot {
    slots: Rc<Slots>,
    socket: Socket,
    requests: Cell<usize>,
    /// Which list of idle connections it belongs in, and its key there.
    place: Cell<(usize, u64)>,
    idle_since: Cell<Instant>,
    evicted: Cell<bool>,
    /// Nothing is ever sent. The listener closes the channel to ask its connections to finish.
    dismissal: Receiver<Infallible>,
}

/// Keeps a connection busy until it is dropped.
pub(crate) struct Busy(Rc<Slot>);

impl Slots {
    pub(crate) fn new(max: usize) -> Rc<Self> {
        Rc::new(Self {
            max,
            open: Cell::new(0),
            busy: Cell::new(0),
            evicted: Cell::new(0),
            idle: RefCell::default(),
            arrivals: Cell::new(0),
        })
    }

    pub(super) fn make_room(&self, now: Instant) -> Room {
        if self.evicted.get() >= CLOSING_MAX {
            return Room::After(Duration::from_millis(1));
        } else if self.open.get() - self.evicted.get() < self.max {
            return Room::Free;
        }
        let Some(oldest) = self.oldest_idle() else { return Room::None };
        let idle_for = now.saturating_duration_since(oldest.idle_since.get());
        if idle_for < GRACE {
            return Room::After(GRACE - idle_for);
        }
        oldest.leave_idle_list();
        if idle_for < GRACE_IN_TRANSFER && oldest.socket.is_transferring() {
            oldest.join_idle_list();
            return Room::After(Duration::from_millis(1));
        }
        oldest.evicted.set(true);
        self.evicted.update(|evicted| evicted + 1);
        _ = oldest.socket.stream().shutdown(Shutdown::Both);
        Room::Made
    }

    pub(super) fn occupy(
        self: &Rc<Self>,
        socket: Socket,
        dismissal: Receiver<Infallible>,
    ) -> Rc<Slot> {
        self.open.update(|open| open + 1);
        let slot = Rc::new(Slot {
            slots: self.clone(),
            socket,
            requests: Cell::new(0),
            place: Cell::new((0, 0)),
            idle_since: Cell::new(Instant::now()),
            evicted: Cell::new(false),
            dismissal,
        });
        slot.join_idle_list();
        slot
    }

    /// Returns once every connection has closed.
    pub(crate) async fn emptied(&self) {
        while self.open.get() > 0 {
            smol::Timer::after(Duration::from_millis(5)).await;
        }
    }

    /// The connections of lease clients go last, unless so few ordinary ones are idle that a new
    /// connection would be closed before it could send a request.
    fn oldest_idle(&self) -> Option<Rc<Slot>> {
        let [ordinary, of_leases] = &*self.idle.borrow();
        let spares_leases = of_leases.is_empty() || ordinary.len() > self.max / 16;
        let list = if spares_leases { ordinary } else { of_leases };
        list.first_key_value()?.1.upgrade()
    }
}

impl Slot {
    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Returns once the connection should finish its requests and close.
    pub(crate) async fn dismissed(&self) {
        _ = self.dismissal.recv().await;
    }

    pub(crate) fn is_dismissed(&self) -> bool {
        self.dismissal.is_closed()
    }

    /// `None` if requests of this purpose have filled their share of the listener.
    pub(crate) fn try_begin(self: &Rc<Self>, purpose: Purpose) -> Option<Busy> {
        let max = self.slots.max;
        let share = match purpose {
            Purpose::Lease => max - max / 16,
            Purpose::Other => max - max / 4,
        };
        if self.slots.busy.get() >= share {
            return None;
        }
        let busy = self.begin();
        self.place.set((usize::from(purpose == Purpose::Lease), 0));
        Some(busy)
    }

    /// For a request that is answered at once, or that the core limits by itself.
    pub(crate) fn begin(self: &Rc<Self>) -> Busy {
        if self.requests.replace(self.requests.get() + 1) == 0 {
            self.leave_idle_list();
            self.slots.busy.update(|busy| busy + 1);
        }
        Busy(self.clone())
    }

    fn join_idle_list(self: &Rc<Self>) {
        self.slots.arrivals.update(|count| count + 1);
        let list = self.place.get().0;
        let key = self.slots.arrivals.get();
        self.place.set((list, key));
        self.slots.idle.borrow_mut()[list].insert(key, Rc::downgrade(self));
    }

    fn leave_idle_list(&self) {
        let (list, key) = self.place.get();
        self.slots.idle.borrow_mut()[list].remove(&key);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let slot = &self.0;
        slot.requests.update(|requests| requests - 1);
        if slot.requests.get() == 0 {
            slot.slots.busy.update(|busy| busy - 1);
            slot.idle_since.set(Instant::now());
            if !slot.evicted.get() {
                slot.join_idle_list();
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.leave_idle_list();
        self.slots.open.update(|open| open - 1);
        self.slots.evicted.update(|evicted| evicted - usize::from(self.evicted.get()));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::net::socket::Sockets;

    /// A full listener of 16, with the client's end of each connection.
    fn full() -> (Rc<Slots>, Vec<Rc<Slot>>, Vec<TcpStream>) {
        let sockets = Sockets::start(&smol::LocalExecutor::new()).unwrap();
        let slots = Slots::new(16);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = |_| {
            let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let socket = sockets.adopt(listener.accept().unwrap().0).unwrap();
            (slots.occupy(socket, async_channel::bounded(1).1), client)
        };
        let (taken, clients) = (0..16).map(connect).unzip();
        (slots, taken, clients)
    }

    fn evicted(taken: &[Rc<Slot>]) -> Vec<usize> {
        (0..taken.len()).filter(|&index| taken[index].evicted.get()).collect()
    }

    #[test]
    fn the_oldest_silent_connection_gives_way_once_it_has_had_time_to_speak() {
        let (slots, taken, mut clients) = full();
        assert_eq!(slots.make_room(taken[0].idle_since.get()), Room::After(GRACE));
        let _busy = taken[0].begin();
        drop(taken[1].try_begin(Purpose::Lease));
        clients[2].write_all(b"GET").unwrap();
        let later = Instant::now() + GRACE;
        assert!(matches!(slots.make_room(later), Room::After(_)));
        assert_eq!([slots.make_room(later), slots.make_room(later)], [Room::Made, Room::Free]);
        assert_eq!(evicted(&taken), [3]);
    }

    #[test]
    fn ordinary_requests_leave_room_for_leases_and_those_for_probes() {
        let (slots, taken, _clients) = full();
        let mut busy = Vec::new();
        let filled = [Purpose::Other, Purpose::Lease].map(|purpose| {
            let rest = &taken[busy.len()..];
            busy.extend(rest.iter().map_while(|slot| slot.try_begin(purpose)));
            busy.len()
        });
        assert_eq!(filled, [12, 15]);
        busy.push(taken[15].begin());
        assert_eq!(slots.make_room(Instant::now() + GRACE), Room::None);
    }
}
