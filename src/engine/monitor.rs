// SPDX-License-Identifier: GPL-2.0

//! Listens to one address space, for all of its files, and decides which changes invalidate.

use super::{registry::Member, walk::Watches};
use crate::{
    os::{
        error::Result,
        interface::{Change, Invalidation, Listener},
        lock_class, protection_replaces_pages, yield_cpu, SpinLock, SpinLockGuard, Word32,
        PAGE_SIZE,
    },
    protocol::{
        event::{Cause, Span},
        words::Word,
    },
};

/// What one PMD table maps: 1 GiB with pages of 4 KiB.
const PUD_SIZE: u64 = (PAGE_SIZE * (PAGE_SIZE / size_of::<u64>()).pow(2)) as u64;

pub(super) type Guard<'a> = SpinLockGuard<'a, Watches>;

struct Pace {
    wears: bool,
    may_sleep: bool,
}

pub(crate) struct Monitor {
    watches: SpinLock<Watches>,
    /// Not zero once a file has asked for changes of protection.
    pub(super) protection_wanted: Word32,
    released: Word32,
    _counted: Member<()>,
}

impl Monitor {
    pub(super) fn new(counted: Member<()>) -> Result<Self> {
        let watches = SpinLock::new(Watches::new(), lock_class!(c"Monitor::watches"))?;
        Ok(Self {
            watches,
            protection_wanted: Word32::new(0),
            released: Word32::new(0),
            _counted: counted,
        })
    }

    /// For a caller that adds, removes and arms nothing. A walk may be under way.
    pub(super) fn peek(&self) -> Guard<'_> {
        self.watches.lock()
    }

    /// Locks, with no walk under way. May sleep.
    ///
    /// So nothing is armed during a walk, and nobody can make one last by adding to it.
    #[inline]
    pub(super) fn lock(&self) -> Guard<'_> {
        let watches = self.watches.lock();
        match watches.is_busy() {
            true => self.take_turn(watches, true),
            false => watches,
        }
    }

    /// Helps with walks until none is under way. If a thread that came earlier is helping too, this
    /// one lets go of the lock once more, so that later threads cannot keep it helping for ever.
    #[cold]
    fn take_turn<'a>(&'a self, mut watches: Guard<'a>, may_sleep: bool) -> Guard<'a> {
        let (arrival, mut gave_way_after) = (watches.walks, None);
        loop {
            if watches.is_walking() {
                watches.note_waiter(arrival);
                watches.step();
            }
            if !watches.is_walking() {
                let gave_way = gave_way_after.replace(watches.walks) == Some(watches.walks);
                if gave_way || watches.earliest_waiter.is_none_or(|first| first >= arrival) {
                    watches.earliest_waiter = None;
                    return watches;
                }
            }
            watches = self.pause(watches, may_sleep);
        }
    }

    fn pause<'a>(&'a self, watches: Guard<'a>, may_sleep: bool) -> Guard<'a> {
        drop(watches);
        if may_sleep {
            yield_cpu();
        }
        self.watches.lock()
    }

    /// Returns once every watch is invalid and every counter has moved, whoever took the steps.
    #[inline(never)]
    fn walk<'a>(&'a self, mut watches: Guard<'a>, span: Span, cause: Cause, pace: Pace) {
        let Pace { wears, may_sleep } = pace;
        if watches.is_busy() {
            watches = self.take_turn(watches, may_sleep);
        }
        if !watches.begin(span, cause, wears) {
            return;
        }
        let earlier_walks = watches.walks;
        while watches.walks == earlier_walks {
            watches.step();
            if watches.walks == earlier_walks {
                watches = self.pause(watches, may_sleep);
            }
        }
    }

    /// Passes over only the changes that are known to leave pages alone, so that one which a later
    /// kernel adds is reported.
    #[inline(always)]
    fn cause(&self, span: Span, change: Change) -> Option<Cause> {
        Some(match change {
            Change::Unmap => Cause::Unmapped,
            Change::Clear => Cause::Cleared,
            Change::MappingProtection if spans_a_pud(span) => Cause::Cleared,
            Change::MappingProtection | Change::PageProtection => {
                if protection_replaces_pages() {
                    Cause::Cleared
                } else if self.protection_wanted.load() != 0 {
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
    // Inlined into the back end's callbacks, where most calls end after two comparisons.
    #[inline(always)]
    fn invalidate(&self, call: Invalidation) {
        let Some(cause) = self.cause(call.span, call.change) else {
            return;
        };
        let watches = self.watches.lock();
        if !watches.surely_ignores(call.span) {
            self.walk(
                watches,
                call.span,
                cause,
                Pace {
                    wears: call.is_start,
                    may_sleep: call.may_sleep,
                },
            );
        }
    }

    fn release(&self) {
        if self.released.exchange_if(0, 1).is_ok() {
            self.walk(
                self.peek(),
                Span::EVERYTHING,
                Cause::Gone,
                Pace {
                    wears: false,
                    may_sleep: true,
                },
            );
        }
    }
}
