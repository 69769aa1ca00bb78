// SPDX-License-Identifier: BSD-2-Clause

//! The stacks, and what has been counted for each.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ummunotify_job::stacks::{LIBFABRIC, OPEN_MPI, UCX};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Stack {
    Libfabric,
    OpenMpi,
    Ucx,
    /// Any other user of libibverbs.
    Verbs,
}

pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline(always)]
    pub(crate) fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Of one cache. They outlive the ledger.
pub(crate) struct Counts {
    pub(crate) watches: Count,
    pub(crate) checks: Count,
    pub(crate) invalidations: Count,
    pub(crate) kept: Count,
}

/// Of each stack's own cache, and of ours beneath it.
static COUNTS: [[Counts; 2]; Stack::ALL.len()] = [const {
    [const {
        Counts {
            watches: Count::new(),
            checks: Count::new(),
            invalidations: Count::new(),
            kept: Count::new(),
        }
    }; 2]
}; Stack::ALL.len()];

/// Threads that count their hits slow each other down, so they do it only for `--report`.
pub(super) static COUNTS_HITS: AtomicBool = AtomicBool::new(false);

impl Stack {
    pub(crate) const ALL: [Self; 4] = [Self::Libfabric, Self::OpenMpi, Self::Ucx, Self::Verbs];

    pub(crate) fn name(self) -> &'static str {
        [LIBFABRIC.name, OPEN_MPI.name, UCX.name, "a verbs runtime"][self as usize]
    }

    #[inline(always)]
    pub(crate) fn counts(self) -> &'static Counts {
        &COUNTS[self as usize][0]
    }

    pub(crate) fn counts_beneath(self) -> &'static Counts {
        &COUNTS[self as usize][1]
    }

    /// Counts a lookup that has passed the gate.
    #[inline(always)]
    pub(crate) fn count_check(self) {
        if COUNTS_HITS.load(Relaxed) {
            self.counts().checks.add();
        }
    }
}
