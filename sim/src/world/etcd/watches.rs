use std::ops::Range;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::RequestId;
use ebb_core::etcd::{Bytes, Reply};

use super::{Event, ONE_WAY_MILLIS, World};
use crate::fact::Writer;

/// A connection that stays silent for this long fails its ping.
pub(super) const SILENCE_MAX: Duration = Duration::from_secs(15);

pub(super) struct Watch {
    owner: Writer,
    id: RequestId,
    range: Range<Bytes>,
    /// What has been sent, and when the last of it arrives.
    position: i64,
    arrives: Time,
}

impl World<'_> {
    pub(super) fn open_watch(
        &mut self,
        owner: Writer,
        id: RequestId,
        range: Range<Bytes>,
        position: i64,
    ) {
        self.etcd.watches.push(Watch { owner, id, range, position, arrives: self.scene.now });
        self.feed_watches();
    }

    pub(in crate::world) fn end_watch(&mut self, owner: Writer, id: RequestId) {
        self.etcd.watches.retain(|watch| (watch.owner, watch.id) != (owner, id));
    }

    pub(super) fn cut_watches(&mut self) {
        for watch in std::mem::take(&mut self.etcd.watches) {
            let reply = Reply::Unknown("the connection is lost".into());
            self.agenda.add(
                watch.arrives.max(self.scene.now),
                Event::Deliver(watch.owner, watch.id, reply),
            );
        }
    }

    /// Sends each watch what it has yet to get.
    pub(super) fn feed_watches(&mut self) {
        if self.scene.now < self.etcd.silent_until {
            return;
        }
        for mut watch in std::mem::take(&mut self.etcd.watches) {
            let changes = self.etcd.store.changes_since(&watch.range, watch.position);
            let (lasts, quiet) = (
                changes.is_some() && self.runs(watch.owner),
                changes.as_ref().is_some_and(Vec::is_empty),
            );
            if !quiet {
                let reply =
                    changes.map_or_else(|| Reply::Unknown("compacted".into()), Reply::Changes);
                let slow = self.scene.now < self.scene.etcd_calm_from;
                watch.arrives = watch
                    .arrives
                    .max(self.scene.now + self.about(if slow { 300 } else { ONE_WAY_MILLIS }));
                self.agenda.add(watch.arrives, Event::Deliver(watch.owner, watch.id, reply));
            }
            watch.position = self.etcd.store.revision;
            self.etcd.watches.extend(lasts.then_some(watch));
        }
    }
}
