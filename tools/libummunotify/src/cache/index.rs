// SPDX-License-Identifier: BSD-2-Clause

//! The cached entries by address and by age. Only misses come here, under a lock.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{Access, pool::Counted};
use crate::Watch;

/// A registration, cached or not.
pub(super) struct Entry<R> {
    pub(super) range: Range<usize>,
    pub(super) access: Access,
    pub(super) registration: R,
    pub(super) watch: Option<Watch>,
    pub(super) last_used: AtomicU64,
    /// The fork child that made it, or `None` for the cache's own process.
    pub(super) child: Option<u32>,
}

impl<R> Entry<R> {
    #[inline]
    pub(super) fn is_valid(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_valid)
    }
}

struct Indexed<R> {
    entry: Counted<Entry<R>>,
    /// The entry's `last_used` when it was last filed in `by_age`.
    filed: u64,
}

/// Entries here never overlap.
pub(super) struct Index<R> {
    by_start: BTreeMap<usize, Indexed<R>>,
    by_age: BTreeSet<(u64, usize)>,
    bytes: usize,
}

impl<R> Index<R> {
    pub(super) fn new() -> Self {
        Self {
            by_start: BTreeMap::new(),
            by_age: BTreeSet::new(),
            bytes: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.by_start.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = &Entry<R>> {
        let below_the_end = self.by_start.range(..range.end).rev();
        below_the_end
            .map(|(_, indexed)| &*indexed.entry)
            .take_while(move |entry| entry.range.end > range.start)
    }

    pub(super) fn insert(&mut self, entry: Counted<Entry<R>>) {
        let (start, filed) = (entry.range.start, entry.last_used.load(Relaxed));
        self.bytes += entry.range.len();
        self.by_age.insert((filed, start));
        self.by_start.insert(start, Indexed { entry, filed });
    }

    pub(super) fn remove(&mut self, start: usize) -> Option<Counted<Entry<R>>> {
        let Indexed { entry, filed } = self.by_start.remove(&start)?;
        self.by_age.remove(&(filed, start));
        self.bytes -= entry.range.len();
        Some(entry)
    }

    /// The start of the least recently used entry that no handle holds. Hits do not refile their
    /// entries, so this does, as it meets them.
    pub(super) fn oldest_idle(&mut self) -> Option<usize> {
        let mut passed = (0, 0);
        loop {
            let (filed, start) = *self.by_age.range(passed..).next()?;
            passed = (filed, start + 1);
            let indexed = self.by_start.get_mut(&start)?;
            let last_used = indexed.entry.last_used.load(Relaxed);
            if !indexed.entry.is_only_reference() {
                continue;
            }
            if last_used <= filed {
                return Some(start);
            }
            indexed.filed = last_used;
            self.by_age.remove(&(filed, start));
            self.by_age.insert((last_used, start));
        }
    }
}
