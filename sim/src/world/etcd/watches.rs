//! The watches on the modelled etcd.

use std::ops::Range;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::RequestId;
use ebb_core::etcd::{Bytes, Reply};

use super::{Context, Etcd, ONE_WAY_MILLIS, deliver};
use crate::model::fact::Writer;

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

impl Etcd {
    pub(super) fn open_watch(
        &mut self,
        cx: &mut Context<'_>,
        owner: Writer,
        id: RequestId,
        range: Range<Bytes>,
        position: i64,
    ) {
        self.watches.push(Watch { owner, id, range, position, arrives: cx.model.now });
        self.feed_watches(cx);
    }

    pub(super) fn end_watch(&mut self, owner: Writer, id: RequestId) {
        self.watches.retain(|watch| (watch.owner, watch.id) != (owner, id));
    }

    pub(super) fn cut_watches(&mut self, cx: &mut Context<'_>) {
        for watch in std::mem::take(&mut self.watches) {
            let reply = Reply::Unknown("the connection is lost".into());
            cx.agenda.add(watch.arrives.max(cx.model.now), deliver(watch.owner, watch.id, reply));
        }
    }

    /// Sends each watch what it has yet to get.
    pub(super) fn feed_watches(&mut self, cx: &mut Context<'_>) {
        if cx.model.now < self.silent_until {
            return;
        }
        for mut watch in std::mem::take(&mut self.watches) {
            let changes = self.store.changes_since(&watch.range, watch.position);
            let lasts = changes.is_some() && cx.is_running(watch.owner);
            let quiet = changes.as_ref().is_some_and(Vec::is_empty);
            if !quiet {
                let reply =
                    changes.map_or_else(|| Reply::Unknown("compacted".into()), Reply::Changes);
                let slow = cx.model.now < cx.model.etcd_calm_from;
                watch.arrives = watch
                    .arrives
                    .max(cx.model.now + cx.about(if slow { 300 } else { ONE_WAY_MILLIS }));
                cx.agenda.add(watch.arrives, deliver(watch.owner, watch.id, reply));
            }
            watch.position = self.store.revision;
            if lasts {
                self.watches.push(watch);
            }
        }
    }
}
