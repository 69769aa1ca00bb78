// SPDX-License-Identifier: GPL-2.0

//! Listens to one address space, for all of its files, and decides which changes invalidate.

use super::{in_flight::InFlight, registry::Member, walk::Watches};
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

    #[inline(never)]
    fn apply<'a>(&'a self, mut watches: Guard<'a>, call: Invalidation, cause: Cause) {
        if watches.is_busy() {
            watches = self.take_turn(watches, call.may_sleep);
        }
        // In the same hold as the walk begins, so that no seal comes between an end and its walk.
        let cause = track(&mut watches.in_flight, call, cause);
        if watches.begin(call.span, cause, call.is_start) {
            self.finish_walk(watches, call.may_sleep);
        }
    }

    /// Returns once every watch is invalid and every counter has moved, whoever took the steps.
    fn finish_walk<'a>(&'a self, mut watches: Guard<'a>, may_sleep: bool) {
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

/// Notes a start or an end, and returns the cause to record it with.
///
/// Two kinds are left out, because their starts and ends do not come in pairs. A mere change of
/// protection replaces no page, and a file can begin to ask for those between the two calls. A call
/// that may not sleep is the OOM reaper's, whose victims make no more seals, and older kernels omit
/// its end if another notifier fails the start.
#[inline(always)]
fn track(in_flight: &mut InFlight, call: Invalidation, cause: Cause) -> Cause {
    if cause == Cause::Protection {
        return cause;
    }
    if call.is_start {
        if call.may_sleep {
            in_flight.start(call.span);
        }
    } else if !call.may_sleep || !in_flight.end(call.span) {
        // A seal may have been made since the start, and no recheck follows this cause. Attaching
        // takes locks that should keep it from coming midway. If it did, and the start found no
        // notifier at all, the kernel has not marked the end as one that may sleep.
        return Cause::Other;
    }
    cause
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
        let mut watches = self.watches.lock();
        if watches.surely_ignores(call.span) {
            track(&mut watches.in_flight, call, cause);
        } else {
            self.apply(watches, call, cause);
        }
    }

    fn release(&self) {
        if self.released.exchange_if(0, 1).is_ok() {
            let mut watches = self.lock();
            watches.begin(Span::EVERYTHING, Cause::Gone, false);
            self.finish_walk(watches, true);
        }
    }
}
