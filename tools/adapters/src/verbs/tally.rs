// SPDX-License-Identifier: BSD-2-Clause

//! What the caches beneath one stack have done.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use ummunotify_job::notices::Notice;

use crate::core::{process, table::Table, voice};

static TALLIES: Table<Tally> = Table::new();

pub(crate) struct Tally {
    stack: &'static str,
    reason: &'static str,
    why_uncached: OnceLock<String>,
    lookups: AtomicU64,
    pins: AtomicU64,
    kept: AtomicU64,
}

impl Tally {
    pub(super) fn of(stack: &'static str, reason: &'static str) -> &'static Self {
        TALLIES
            .values()
            .find(|tally| tally.stack == stack)
            .unwrap_or_else(|| {
                process::note_use();
                TALLIES.push(Self {
                    stack,
                    reason,
                    why_uncached: OnceLock::new(),
                    lookups: AtomicU64::new(0),
                    pins: AtomicU64::new(0),
                    kept: AtomicU64::new(0),
                })
            })
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        TALLIES.values()
    }

    pub(super) fn count_lookup(&self) {
        self.lookups.fetch_add(1, Relaxed);
    }

    pub(super) fn count_pin(&self) {
        self.pins.fetch_add(1, Relaxed);
    }

    pub(super) fn count_kept(&self, more: u64) {
        self.kept.fetch_add(more, Relaxed);
    }

    /// Says, once, that there is no cache beneath the stack either.
    pub(super) fn report_uncached(&self, reason: &str) {
        if self.why_uncached.set(reason.into()).is_ok() {
            voice::fall_short(&self.summary());
        }
    }

    pub(crate) fn summary(&self) -> Notice<'_> {
        let (stack, misses) = (self.stack, self.pins.load(Relaxed));
        match self.why_uncached.get() {
            Some(reason) => Notice::Uncached { stack, reason },
            None => Notice::Beneath {
                stack,
                reason: self.reason,
                hits: self.lookups.load(Relaxed).saturating_sub(misses),
                misses,
                kept: self.kept.load(Relaxed),
            },
        }
    }
}
