// SPDX-License-Identifier: GPL-2.0

//! The producer's side of the mapped ring.
//!
//! ```text
//!   kernel                                consumer
//!
//!   store record
//!   store_release head      ---- A ---->  load_acquire head
//!   store_release counter   ---- C ---->  load_acquire counter (before head)
//!
//!   widen record                          store claim
//!   full fence              <--- B ---->  full fence
//!   load claim                            load record
//!
//!   load_acquire tail       <--- D -----  store_release tail
//!   overwrite the slot
//! ```
//!
//! B settles the race for a record: the consumer copies the widened record, or the kernel sees the
//! claim and gives the invalidation a record of its own, or both.

use core::ops::DerefMut;

use super::{
    event::{Event, Report},
    words::{Atomics, Word},
};
use crate::uapi;

/// `struct ummunotify_ring`.
#[repr(C)]
pub(crate) struct Header<A: Atomics> {
    pub(crate) head: A::Word64,
    pub(crate) flags: A::Word32,
}

/// `struct ummunotify_retiring_consumer`. Userspace may store anything here at any time.
#[repr(C)]
pub(crate) struct Consumer<A: Atomics> {
    pub(crate) claim: A::Word64,
    pub(crate) tail: A::Word64,
    pub(crate) retired: A::Word64,
}

/// `struct ummunotify_event`.
#[repr(C)]
pub(crate) struct Record<A: Atomics> {
    /// Stays zero, which is INVAL.
    pub(crate) event_type: A::Word32,
    pub(crate) flags: A::Word32,
    pub(crate) hint_start: A::Word64,
    pub(crate) hint_end: A::Word64,
    pub(crate) cookie: A::Word64,
}

impl<A: Atomics> Record<A> {
    fn store_report(&self, report: Report) {
        self.hint_start.store(report.hint().start);
        self.hint_end.store(report.hint().end);
        self.flags.store(report.flags());
    }
}

/// The memory that a ring shares with userspace. It starts zeroed.
pub(crate) trait Memory {
    type Atomics: Atomics;

    fn header(&self) -> &Header<Self::Atomics>;
    fn consumer(&self) -> &Consumer<Self::Atomics>;
    fn records(&self) -> &[Record<Self::Atomics>];
}

/// A place in the sequence of records. Positions never wrap.
// Packed for the same reason as `Report`.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Position(u64);

/// How an invalidation fared against a record that is already in the ring.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Merge {
    /// The record said it all, and the consumer has yet to copy it.
    Covered,
    /// The consumer will copy the widened record.
    Widened,
    /// The consumer may have the record already, so the invalidation needs its own event.
    TooLate,
}

/// The kernel's own state of a ring.
///
/// # Invariants
///
/// `tail <= head <= tail + slots.len()`, whatever userspace stores.
pub(crate) struct Ring<M, S> {
    /// A private copy of the records; zero or a power of two of them.
    slots: S,
    /// After the copy, so that it is dropped later and can hold what pays for both.
    memory: M,
    head: u64,
    tail: u64,
    /// Mappings of the consumer page. With none, `read()` is the consumer.
    mappings: usize,
}

impl<M: Memory, S: DerefMut<Target = [Event]>> Ring<M, S> {
    pub(crate) fn new(memory: M, slots: S) -> Self {
        Self {
            memory,
            slots,
            head: 0,
            tail: 0,
            mappings: 0,
        }
    }

    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    /// Appends a record, if a slot is free.
    pub(crate) fn push(&mut self, event: Event) -> Option<Position> {
        let capacity = self.slots.len() as u64;
        if self.head - self.tail == capacity && self.unconsumed() == capacity {
            return None;
        }
        let position = Position(self.head);
        let (slot, record) = self.slot(position)?;
        *slot = event;
        record.cookie.store(event.cookie);
        record.store_report(event.report);
        self.head += 1;
        // Barrier A.
        self.memory.header().head.store_release(self.head);
        Some(position)
    }

    /// Applies `widen` to the record at `position`, unless the consumer got there first.
    pub(crate) fn merge(
        &mut self,
        position: Position,
        widen: impl FnOnce(Report) -> Report,
    ) -> Merge {
        if self.is_claimed(position) {
            return Merge::TooLate;
        }
        let Some((slot, record)) = self.slot(position) else {
            return Merge::TooLate;
        };
        let before = slot.report;
        let after = widen(before);
        slot.report = after;
        record.store_report(after);
        // Barrier B. It is needed even if nothing changed: it orders the caller's change of
        // the page tables before the consumer's next pin.
        M::Atomics::full_fence();
        if self.is_claimed(position) {
            Merge::TooLate
        } else if after == before {
            Merge::Covered
        } else {
            Merge::Widened
        }
    }

    /// Consumes the oldest record on behalf of `read()`, unless the mapping is the consumer.
    pub(crate) fn pop(&mut self) -> Option<Event> {
        if self.is_mapped() || self.tail == self.head {
            return None;
        }
        let event = *self.slot(Position(self.tail))?.0;
        self.tail += 1;
        self.store_consumer_words();
        Some(event)
    }

    /// The number of records that have not been consumed.
    pub(crate) fn unconsumed(&mut self) -> u64 {
        if self.is_mapped() {
            // Barrier D.
            let tail = self.memory.consumer().tail.load_acquire();
            if (self.tail..=self.head).contains(&tail) {
                self.tail = tail;
            }
        }
        self.head - self.tail
    }

    pub(crate) fn set_backlog(&self, waiting: bool) {
        let flags = u32::from(waiting) * uapi::UMMUNOTIFY_RING_BACKLOG;
        self.memory.header().flags.store(flags);
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.mappings != 0
    }

    pub(crate) fn consumer_mapped(&mut self) {
        self.mappings += 1;
    }

    /// With the last mapping gone, `read()` takes over from the consumer's tail.
    pub(crate) fn consumer_unmapped(&mut self) {
        self.unconsumed();
        self.mappings = self.mappings.saturating_sub(1);
        if !self.is_mapped() {
            self.store_consumer_words();
        }
    }

    /// Leaves the words as the next mapping should find them.
    fn store_consumer_words(&self) {
        let consumer = self.memory.consumer();
        consumer.claim.store(self.tail);
        consumer.tail.store(self.tail);
    }

    /// A claim that is out of range counts as a claim of everything.
    fn is_claimed(&self, Position(position): Position) -> bool {
        if !self.is_mapped() {
            return position < self.tail;
        }
        !(self.tail..=position).contains(&self.memory.consumer().claim.load())
    }

    fn slot(&mut self, Position(position): Position) -> Option<(&mut Event, &Record<M::Atomics>)> {
        let index = position as usize & self.slots.len().wrapping_sub(1);
        self.slots
            .get_mut(index)
            .zip(self.memory.records().get(index))
    }
}
