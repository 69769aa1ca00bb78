// SPDX-License-Identifier: BSD-2-Clause

//! The cached entries by address, by watch and by age. Hits never come here; it is under a lock.
//!
//! Entries with the same access form a layer. Within a layer they may overlap, but none contains
//! another, so their starts and their ends are in the same order. Of the entries that have a page,
//! the last to start therefore reaches furthest, and that is the one that the directory names.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    ptr::NonNull,
    sync::atomic::Ordering::Relaxed,
};

use super::{
    directory::Directory,
    entry::Entry,
    pool::{Counted, Slot},
    types::Access,
};

/// How many entries one search for an idle one looks at.
const PATIENCE: usize = 64;

/// An entry's layer and start.
pub(super) type Key = (u32, usize);

pub(super) fn key_of<R>(entry: &Entry<R>) -> Key {
    (entry.access.bits(), entry.range.start)
}

struct Indexed<R> {
    entry: Counted<Entry<R>>,
    /// The entry's `last_used` when it was last filed in `by_age`.
    filed: u64,
}

pub(super) struct Index<R> {
    entries: BTreeMap<Key, Indexed<R>>,
    by_watch: BTreeMap<u64, Key>,
    /// Each entry is either here or in `parked`.
    by_age: BTreeSet<(u64, Key)>,
    /// Entries that eviction found in use, by the address of their slot.
    parked: BTreeMap<usize, Key>,
}

impl<R> Index<R> {
    pub(super) fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            by_watch: BTreeMap::new(),
            by_age: BTreeSet::new(),
            parked: BTreeMap::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn watched_by(&self, id: u64) -> Option<&Counted<Entry<R>>> {
        Some(&self.entries.get(self.by_watch.get(&id)?)?.entry)
    }

    /// The entries of a layer that start in `starts`, in order.
    pub(super) fn starting_in(
        &self,
        layer: Access,
        starts: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &Counted<Entry<R>>> + use<'_, R> {
        let keys = (layer.bits(), starts.start)..(layer.bits(), starts.end);
        self.entries.range(keys).map(|(_, indexed)| &indexed.entry)
    }

    /// The entries of a layer that lie wholly inside `range`.
    pub(super) fn inside(
        &self,
        layer: Access,
        range: Range<usize>,
    ) -> impl Iterator<Item = &Counted<Entry<R>>> {
        let end = range.end;
        let entries = self.starting_in(layer, range);
        entries.take_while(move |entry| entry.range.end <= end)
    }

    /// The entries of a layer that start below `start` and end above `end`, from the last.
    pub(super) fn reaching(
        &self,
        layer: Access,
        start: usize,
        end: usize,
    ) -> impl Iterator<Item = &Counted<Entry<R>>> {
        let entries = self.starting_in(layer, 0..start).rev();
        entries.take_while(move |entry| entry.range.end > end)
    }

    /// The entry's layer must have no entry that it contains, or that contains it.
    pub(super) fn insert(&mut self, entry: Counted<Entry<R>>, directory: &Directory<Entry<R>>) {
        let (key, filed) = (key_of(&entry), entry.last_used.load(Relaxed));
        directory.set(key.0, self.share_of(&entry), Some(entry.as_raw()));
        self.by_watch
            .extend(entry.watch.iter().map(|watch| (watch.id(), key)));
        self.by_age.insert((filed, key));
        self.entries.insert(key, Indexed { entry, filed });
    }

    pub(super) fn remove(
        &mut self,
        key: Key,
        directory: &Directory<Entry<R>>,
    ) -> Option<Counted<Entry<R>>> {
        let Indexed { entry, filed } = self.entries.remove(&key)?;
        if let Some(watch) = &entry.watch {
            self.by_watch.remove(&watch.id());
        }
        if !self.by_age.remove(&(filed, key)) {
            self.parked.remove(&entry.as_raw().addr().get());
            entry.unpark();
        }
        let mut share = self.share_of(&entry);
        if let Some(heir) = self.reaching(entry.access, share.start, share.start).next() {
            let inherited = share.start..share.end.min(heir.range.end);
            share.start = inherited.end;
            directory.set(key.0, inherited, Some(heir.as_raw()));
        }
        directory.set(key.0, share, None);
        Some(entry)
    }

    /// The pages for which the directory names an entry, given that the entry is not in `entries`.
    fn share_of(&self, entry: &Entry<R>) -> Range<usize> {
        let next = self.starting_in(entry.access, entry.range.clone()).next();
        entry.range.start..next.map_or(entry.range.end, |next| next.range.start)
    }

    /// The least recently used entry that no handle holds.
    ///
    /// Hits do not refile their entries, so this does as it meets them, and it parks those that are
    /// in use. When its patience ends it takes the oldest idle entry that it met, if it met one.
    pub(super) fn oldest_idle(&mut self) -> Option<Key> {
        let mut refiled = Vec::new();
        for _ in 0..PATIENCE {
            let (filed, key) = *self.by_age.first()?;
            let indexed = self.entries.get_mut(&key)?;
            if indexed.entry.park() {
                self.by_age.pop_first();
                self.parked.insert(indexed.entry.as_raw().addr().get(), key);
                continue;
            }
            let last_used = indexed.entry.last_used.load(Relaxed);
            if last_used <= filed {
                return Some(key);
            }
            indexed.filed = last_used;
            self.by_age.pop_first();
            self.by_age.insert((last_used, key));
            refiled.push((last_used, key));
        }
        refiled.into_iter().min().map(|(_, key)| key)
    }

    /// Whether [`Self::oldest_idle`] has entries left to look at.
    pub(super) fn may_have_idle(&self) -> bool {
        !self.by_age.is_empty()
    }

    /// Lets eviction see a parked entry again.
    pub(super) fn unpark(&mut self, slot: NonNull<Slot<Entry<R>>>) {
        let Some(key) = self.parked.remove(&slot.addr().get()) else {
            return;
        };
        if let Some(indexed) = self.entries.get_mut(&key) {
            indexed.entry.unpark();
            indexed.filed = indexed.entry.last_used.load(Relaxed);
            self.by_age.insert((indexed.filed, key));
        }
    }
}
