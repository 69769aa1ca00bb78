// SPDX-License-Identifier: BSD-2-Clause

//! The word behind a [`Gate`](super::Gate). It holds one more than the counter's value for which
//! the gate is open. So the next invalidation shuts it, and 0 is always shut.
//!
//! ```text
//! module:   end the watch; record the event; move the counter; return to the caller
//! owner:    load the counter; take the events; evict; open for that value (release)
//! lookup:   load the latch (acquire); load the counter; if they agree, search the cache
//! ```
//!
//! A lookup that follows the return sees the moved counter, and so passes only if the owner opened
//! the gate after taking that event. `tools/tests/model` runs this file against the module.

use super::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

pub(crate) fn open(latch: &AtomicU64, drained_counter: u64) {
    latch.store(drained_counter + 1, Release);
}

pub(crate) fn shut(latch: &AtomicU64) {
    latch.store(0, Relaxed);
}

#[inline(always)]
pub(crate) fn is_open<'a>(latch: &AtomicU64, counter: impl FnOnce() -> &'a AtomicU64) -> bool {
    latch.load(Acquire) == counter().load(Relaxed).wrapping_add(1)
}
