// SPDX-License-Identifier: BSD-2-Clause

//! A clock for least-recently-used order, which a hit reads but does not write.
//!
//! Each miss starts an epoch, and within it each thread counts its own hits. The order is exact
//! for one thread. Between threads it is exact to within an epoch.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const TICKS_PER_EPOCH: u64 = 1 << 20;

thread_local! {
    static LATEST: Cell<u64> = const { Cell::new(0) };
}

/// One for the process, since a thread may use several caches.
static EPOCH: AtomicU64 = AtomicU64::new(0);

#[inline]
pub(super) fn now() -> u64 {
    let epoch = EPOCH.load(Relaxed);
    let tick = LATEST
        .get()
        .wrapping_add(1)
        .max(epoch)
        .min(epoch | (TICKS_PER_EPOCH - 1));
    LATEST.set(tick);
    tick
}

pub(super) fn start_epoch() {
    EPOCH.fetch_add(TICKS_PER_EPOCH, Relaxed);
}
