// SPDX-License-Identifier: GPL-2.0

//! Turns an address space's invalidations into hits, and wakes the reader.

use kernel::{
    bindings, new_spinlock,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        SpinLock, SpinLockGuard,
    },
};

use crate::{
    os::{
        compat::{new_wait_queue, WaitQueue},
        device::Fasync,
        notifier::Listener,
        shared::Shared,
        words::Word64,
    },
    protocol::event::{Cause, Span},
    queue::{Delivery, Queue},
};

/// What one PMD table maps: 1 GiB with pages of 4 KiB.
const PUD_SIZE: u64 = (PAGE_SIZE * (PAGE_SIZE / size_of::<u64>()).pow(2)) as u64;

/// The part of an open file that the notifier reaches.
#[pin_data]
pub(crate) struct Monitor {
    #[pin]
    pub(crate) queue: SpinLock<Queue>,
    pub(crate) counter_page: Shared<Word64>,
    pub(crate) wants_protection: Atomic<bool>,
    pub(crate) readers: WaitQueue,
    pub(crate) fasync: Fasync,
}

impl Monitor {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            queue <- new_spinlock!(Queue::new(), "Monitor::queue"),
            counter_page: Shared::new(1)?,
            wants_protection: Atomic::new(false),
            readers: new_wait_queue()?,
            fasync: Fasync::new(),
        })
    }

    /// Undoes [`Queue::take`] for a delivery that could not be copied out.
    pub(crate) fn put_back(&self, delivery: Delivery) {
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
    pub(crate) fn wake(&self, queue: SpinLockGuard<'_, Queue>) {
        let reason = if queue.dead {
            bindings::POLL_HUP
        } else {
            bindings::POLL_IN
        };
        drop(queue);
        self.readers.notify_all();
        self.fasync.signal(reason);
    }

    /// Passes over only the events that are known to leave pages alone, so that one which a later
    /// kernel adds is reported.
    fn cause(&self, span: Span, event: bindings::mmu_notifier_event) -> Option<Cause> {
        Some(match event {
            bindings::mmu_notifier_event_MMU_NOTIFY_UNMAP => Cause::Unmapped,
            bindings::mmu_notifier_event_MMU_NOTIFY_CLEAR => Cause::Cleared,
            bindings::mmu_notifier_event_MMU_NOTIFY_PROTECTION_VMA if spans_a_pud(span) => {
                Cause::Cleared
            }
            bindings::mmu_notifier_event_MMU_NOTIFY_PROTECTION_VMA
            | bindings::mmu_notifier_event_MMU_NOTIFY_PROTECTION_PAGE
            | bindings::mmu_notifier_event_MMU_NOTIFY_SOFT_DIRTY => {
                return self
                    .wants_protection
                    .load(Relaxed)
                    .then_some(Cause::Protection);
            }
            bindings::mmu_notifier_event_MMU_NOTIFY_MIGRATE
            | bindings::mmu_notifier_event_MMU_NOTIFY_EXCLUSIVE => Cause::Device,
            bindings::mmu_notifier_event_MMU_NOTIFY_RELEASE => Cause::Gone,
            _ => Cause::Other,
        })
    }
}

/// `mprotect` of such a range may unshare a hugetlb page table. That drops the entries, so a later
/// hole punch finds nothing to invalidate in this address space.
fn spans_a_pud(span: Span) -> bool {
    span.start.div_ceil(PUD_SIZE) < span.end / PUD_SIZE
}

impl Listener for Monitor {
    fn invalidate(&self, span: Span, event: bindings::mmu_notifier_event) {
        let Some(cause) = self.cause(span, event) else {
            return;
        };
        let mut queue = self.queue.lock();
        if queue.hit(span, cause) {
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
        queue.hit(everything, Cause::Gone);
        queue.counter.advance(self.counter_page.first());
        self.wake(queue);
    }
}
