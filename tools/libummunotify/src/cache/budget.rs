// SPDX-License-Identifier: BSD-2-Clause

//! The bytes that count against `max_bytes`.
//!
//! They are charged before they are pinned, and refunded after they are unpinned. So the limit
//! holds during a miss too, and holds for entries that have left the cache but are still in use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) struct Budget {
    left: AtomicUsize,
}

/// Bytes that go back to their budget when this is dropped.
#[must_use]
pub(super) struct Charge<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(bytes: usize) -> Self {
        Self { left: bytes.into() }
    }

    pub(super) fn left(&self) -> usize {
        self.left.load(Relaxed)
    }

    pub(super) fn charge(&self, bytes: usize) -> Option<Charge<'_>> {
        let take = |left: usize| left.checked_sub(bytes);
        self.left.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(Charge {
            budget: self,
            bytes,
        })
    }

    /// Gives back the bytes of a charge that was kept.
    pub(super) fn refund(&self, bytes: usize) {
        self.left.fetch_add(bytes, Relaxed);
    }
}

impl Charge<'_> {
    pub(super) fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.budget.refund(self.bytes);
    }
}
