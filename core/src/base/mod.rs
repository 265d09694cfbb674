//! What every module builds on: time, timers, back-off, keyed storage and the outbox.

mod arena;
mod backoff;
mod env;
pub(crate) mod go_json;
mod share;
mod time;
mod timers;

pub(crate) use arena::{Arena, Key};
pub(crate) use backoff::Backoff;
pub(crate) use env::Env;
pub(crate) use share::has_fair_room;
pub use time::Time;
pub(crate) use timers::Timer;
