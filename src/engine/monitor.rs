// SPDX-License-Identifier: GPL-2.0

//! Decides which of an address space's changes invalidate watches, and wakes the reader.

use super::queue::{Delivery, Queue};
use crate::{
    os::{
        error::Result,
        interface::{Change, Listener},
        lock_class, protection_replaces_pages,
        shared::Shared,
        SpinLock, SpinLockGuard, Waiters, Word32, Word64, PAGE_SIZE,
    },
    protocol::{
        event::{Cause, Span},
        words::Word,
    },
};

/// What one PMD table maps: 1 GiB with pages of 4 KiB.
const PUD_SIZE: u64 = (PAGE_SIZE * (PAGE_SIZE / size_of::<u64>()).pow(2)) as u64;

/// The part of an open file that the notifier reaches.
pub(crate) struct Monitor {
    pub(super) queue: SpinLock<Queue>,
    pub(super) counter_page: Shared<Word64>,
    pub(super) wants_protection: Word32,
    pub(super) waiters: Waiters,
}

impl Monitor {
    pub(super) fn new(waiters: Waiters) -> Result<Self> {
        Ok(Self {
            queue: SpinLock::new(Queue::new(), lock_class!(c"Monitor::queue"))?,
            counter_page: Shared::new(1)?,
            wants_protection: Word32::new(0),
            waiters,
        })
    }

    /// Undoes [`Queue::take`] for a delivery that could not be copied out.
    pub(super) fn put_back(&self, delivery: Delivery) {
        let mut queue = self.queue.lock();
        match delivery {
            Delivery::Last(_) => queue.counter.owe_last(),
            Delivery::Event(event) => queue.put_back(event),
        }
        // Another reader took the LAST meanwhile, and thinks that it is up to date.
        if !queue.counter.last_owed() {
            queue.counter.advance(self.counter_page.first());
        }
        self.wake(queue);
    }

    /// Unlocks, and tells whoever waits to look again.
    pub(super) fn wake(&self, queue: SpinLockGuard<'_, Queue>) {
        let dead = queue.dead;
        drop(queue);
        self.waiters.wake(dead);
    }

    /// Passes over only the changes that are known to leave pages alone, so that one which a later
    /// kernel adds is reported.
    fn cause(&self, span: Span, change: Change) -> Option<Cause> {
        Some(match change {
            Change::Unmap => Cause::Unmapped,
            Change::Clear => Cause::Cleared,
            Change::MappingProtection if spans_a_pud(span) => Cause::Cleared,
            Change::MappingProtection | Change::PageProtection => {
                if protection_replaces_pages() {
                    Cause::Cleared
                } else if self.wants_protection.load() != 0 {
                    Cause::Protection
                } else {
                    return None;
                }
            }
            Change::ToDevice => Cause::Device,
            Change::Unknown => Cause::Other,
        })
    }
}

/// `mprotect` of such a range may unshare a hugetlb page table. That drops the entries, so a later
/// hole punch finds nothing to invalidate in this address space.
fn spans_a_pud(span: Span) -> bool {
    span.start.div_ceil(PUD_SIZE) < span.end / PUD_SIZE
}

impl Listener for Monitor {
    fn invalidate(&self, span: Span, change: Change) {
        let Some(cause) = self.cause(span, change) else {
            return;
        };
        let mut queue = self.queue.lock();
        if queue.invalidate(span, cause) {
            queue.counter.advance(self.counter_page.first());
            self.wake(queue);
        }
    }

    fn release(&self) {
        let mut queue = self.queue.lock();
        if core::mem::replace(&mut queue.dead, true) {
            return;
        }
        let everything = Span {
            start: 0,
            end: u64::MAX,
        };
        queue.invalidate(everything, Cause::Gone);
        queue.counter.advance(self.counter_page.first());
        self.wake(queue);
    }
}
