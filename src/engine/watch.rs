// SPDX-License-Identifier: GPL-2.0

//! A watch, and the state of its one pending event.

use crate::{
    os::index::Item,
    protocol::{
        event::{Kind, Report},
        ring::Position,
    },
};

/// The most watches in one file. One invalidation can walk them all under the spinlock,
/// and `Documentation/design.rst` says how long that takes.
pub(crate) const MAX_FILE_WATCHES: u32 = 1 << 22;

/// What a watch takes from the slab allocator.
pub(crate) const WATCH_BYTES: usize = Item::<Watch>::SIZE.next_power_of_two();
const _: () = assert!(WATCH_BYTES == 128);

/// Where a watch's event is.
#[derive(Clone, Copy)]
pub(crate) enum Pending {
    Nowhere,
    /// Its latest record, which may have been consumed since.
    InRing(Position),
    /// The watch holds the event itself, and is in the index's queue.
    Backlog(Report),
}

/// What a watch has besides its cookie and its span, which are the index's keys.
pub(crate) struct Watch {
    /// Unique among the watches that the file has ever had.
    pub(crate) token: u64,
    slot: u32,
    pub(crate) kind: Kind,
    pub(crate) pending: Pending,
}

impl Watch {
    /// `slot` is the index of the status word. A classic watch has none, and ignores it.
    pub(crate) fn new(kind: Kind, token: u64, slot: u32) -> Self {
        Self {
            token,
            slot,
            kind,
            pending: Pending::Nowhere,
        }
    }

    pub(crate) fn status_slot(&self) -> Option<u32> {
        (self.kind != Kind::Classic).then_some(self.slot)
    }
}
