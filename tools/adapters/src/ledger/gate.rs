// SPDX-License-Identifier: BSD-2-Clause

//! Tells a lookup in two loads that all which it can find is valid.
//!
//! A gate's latch holds one more than the value of the module's counter for which it is open. The
//! next invalidation moves the counter before its call returns, and so shuts every gate. A lookup
//! must ask *before* it searches. The library's `Gate` works alike, but keeps its monitor for good.

use std::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use rustix::{
    mm::{MapFlags, ProtFlags, mmap_anonymous},
    param::page_size,
};
use ummunotify::Monitor;

use super::stack::Stack;
use crate::process::lock::{Paged, PerProcess};

/// One for each stack, one for windows, and one for UCX apart from its queued evictions.
pub(super) const GATES: usize = Stack::ALL.len() + 2;
const BUCKETS: usize = 509;

/// The module's counter is mapped here while there is a monitor.
static COUNTER: Paged<AtomicU64> = Paged(AtomicU64::new(0));
// SAFETY: Zeroes are gates that are shut.
static LATCHES: PerProcess<[AtomicU64; GATES]> = unsafe { PerProcess::new() };
/// How many queued evictions there are, by a hash of their names.
// SAFETY: Zeroes are none.
static QUEUED: PerProcess<[AtomicU32; BUCKETS]> = unsafe { PerProcess::new() };

#[inline(always)]
fn is_open_at(index: usize) -> bool {
    LATCHES.for_reading()[index].load(Acquire) == COUNTER.0.load(Relaxed).wrapping_add(1)
}

#[inline(always)]
pub(crate) fn is_open(stack: Stack) -> bool {
    is_open_at(stack as usize)
}

/// Whether no window's memory has been reported.
#[inline(always)]
pub(crate) fn is_open_for_windows() -> bool {
    is_open_at(GATES - 2)
}

/// Whether each dead registration of UCX's is gone or [`may_be_queued`].
#[inline]
pub(crate) fn is_open_but_for_queued() -> bool {
    is_open_at(GATES - 1)
}

pub(crate) fn may_be_queued(name: usize) -> bool {
    QUEUED.for_reading()[name % BUCKETS].load(Relaxed) != 0
}

pub(super) fn count_queued(name: usize, more: i32) {
    QUEUED.for_writing()[name % BUCKETS].fetch_add(more as u32, Relaxed);
}

/// Opens those that `may_open`, as of a drain that saw `counter`, and shuts the rest.
#[inline]
pub(super) fn set(counter: u64, may_open: [bool; GATES]) {
    for (latch, may_open) in LATCHES.for_writing().iter().zip(may_open) {
        let value = if may_open { counter + 1 } else { 0 };
        // A store would take the line from every CPU that is looking up.
        if latch.load(Relaxed) != value {
            latch.store(value, Release);
        }
    }
}

pub(super) fn attach(monitor: &Monitor) -> ummunotify::Result<()> {
    // SAFETY: The page holds only this word, which is only loaded.
    unsafe { monitor.map_counter_at(COUNTER.0.as_ptr()) }
}

pub(super) fn detach() {
    let (page, flags) = (
        COUNTER.0.as_ptr().cast(),
        MapFlags::PRIVATE | MapFlags::FIXED,
    );
    // If this fails, the counter stays, and so does its file.
    // SAFETY: The page holds only this word, which is only loaded.
    let _ = unsafe { mmap_anonymous(page, page_size(), ProtFlags::READ, flags) };
}
