//! The small tools that every other module builds on: the present moment with its timers and its
//! outbox, backoff, and keyed storage.

mod arena;
mod backoff;
mod deadlines;
mod digest;
mod env;
mod etcd_cursor;
mod share;
mod timers;

pub(crate) use arena::{Arena, Key};
pub(crate) use backoff::Backoff;
pub(crate) use deadlines::Deadlines;
pub(crate) use digest::digest;
pub(crate) use env::Env;
pub(crate) use etcd_cursor::Cursor;
pub(crate) use share::has_fair_room;
pub(crate) use timers::Timer;
