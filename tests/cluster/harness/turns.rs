//! Decides which tests use the cluster at the same time.
//!
//! A test that needs the cluster to itself waits until no other test wants it. So those tests run last, one
//! after another, and the cluster has to be emptied only once. That takes more test threads than there are such tests.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

const SHARING_MAX: usize = 4;
/// This is longer than the test runner takes to start the next test.
const QUIET: Duration = Duration::from_millis(200);

static STATE: Mutex<State> = Mutex::new(State { asked: 0, ended: 0, is_taken: false });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    /// A test has one turn, however many sites and etcds it starts.
    static HELD: RefCell<Weak<Turn>> = RefCell::default();
}

/// The tests that share the cluster are served in the order in which they ask.
struct State {
    asked: usize,
    ended: usize,
    is_taken: bool,
}

/// It ends when it is dropped.
pub(super) enum Turn {
    Shared,
    Alone,
}

impl Turn {
    pub(super) fn shared() -> Arc<Self> {
        if let Some(held) = HELD.with_borrow(Weak::upgrade) {
            return held;
        }
        let mut state = STATE.lock().unwrap();
        let place = state.asked;
        state.asked += 1;
        drop(CHANGED.wait_while(state, |it| it.is_taken || place >= it.ended + SHARING_MAX));
        Self::Shared.hold()
    }

    pub(super) fn alone() -> Arc<Self> {
        assert!(HELD.with_borrow(Weak::upgrade).is_none(), "ask for the whole cluster first");
        let is_busy = |state: &mut State| state.is_taken || state.asked > state.ended;
        loop {
            drop(CHANGED.wait_while(STATE.lock().unwrap(), is_busy));
            std::thread::sleep(QUIET);
            let mut state = STATE.lock().unwrap();
            if !is_busy(&mut state) {
                state.is_taken = true;
                return Self::Alone.hold();
            }
        }
    }

    fn hold(self) -> Arc<Self> {
        let turn = Arc::new(self);
        HELD.set(Arc::downgrade(&turn));
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = STATE.lock().unwrap();
        match self {
            Self::Shared => state.ended += 1,
            Self::Alone => state.is_taken = false,
        }
        CHANGED.notify_all();
    }
}
