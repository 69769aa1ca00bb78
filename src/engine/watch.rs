// SPDX-License-Identifier: GPL-2.0

//! A watch, and the state of its one pending event.

use crate::{
    os::index::Item,
    protocol::{
        event::{Kind, Report, Span},
        ring::Position,
    },
};

const SLOT_BITS: u32 = 22;

/// The most watches in one file, which is the size of its status table.
pub(crate) const MAX_FILE_WATCHES: u32 = 1 << SLOT_BITS;

/// What a watch takes from the slab allocator.
pub(super) const WATCH_BYTES: usize = Item::<Watch>::SIZE.next_power_of_two();
const _: () = assert!(WATCH_BYTES == 128);

/// A watch that a caller asks for.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) cookie: u64,
    pub(crate) span: Span,
    pub(crate) kind: Kind,
}

/// Where a watch's event is.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    Nowhere,
    /// Its latest record, which may have been consumed since.
    InRing(Position),
    /// The watch holds the event itself, and is in its file's queue.
    Backlog(Report),
}

/// What a watch has besides its cookie and its span, which are the index's keys.
// Packed, so that with its links it fits in a 128-byte slab object.
#[repr(C, packed)]
pub(super) struct Watch {
    /// Its first token, which no other watch of the file has had. A recheck leaves this alone.
    pub(super) token: u64,
    /// The status slot, and above it the kind, in three bytes.
    slot_and_kind: [u8; 3],
    /// What its unread event has cost those who invalidate it. See `recording.rs`.
    pub(super) wear: u8,
    pub(super) pending: Pending,
}

impl Watch {
    /// `slot` is the index of the status word. A classic watch has none, and ignores it.
    pub(super) fn new(kind: Kind, token: u64, slot: u32) -> Self {
        let [a, b, c, _] = ((slot % MAX_FILE_WATCHES) | ((kind as u32) << SLOT_BITS)).to_le_bytes();
        Self {
            token,
            slot_and_kind: [a, b, c],
            wear: 0,
            pending: Pending::Nowhere,
        }
    }

    fn slot_and_kind(&self) -> u32 {
        let [a, b, c] = self.slot_and_kind;
        u32::from_le_bytes([a, b, c, 0])
    }

    pub(super) fn kind(&self) -> Kind {
        match self.slot_and_kind() >> SLOT_BITS {
            kind if kind == Kind::Classic as u32 => Kind::Classic,
            kind if kind == Kind::Extended as u32 => Kind::Extended,
            kind if kind == Kind::OneShot as u32 => Kind::OneShot,
            _ => Kind::Sealed,
        }
    }

    pub(super) fn set_kind(&mut self, kind: Kind) {
        self.slot_and_kind = Self::new(kind, 0, self.slot_and_kind()).slot_and_kind;
    }

    pub(super) fn status_slot(&self) -> Option<u32> {
        (self.kind() != Kind::Classic).then_some(self.slot_and_kind() % MAX_FILE_WATCHES)
    }
}
