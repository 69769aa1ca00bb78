// SPDX-License-Identifier: BSD-2-Clause

//! The watches of one stack's registrations.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use ummunotify::Watch;

/// A watch, and what it covers.
pub(crate) struct Watched {
    pub(crate) watch: Watch,
    pub(crate) range: Range<usize>,
}

/// `K` names a registration, in whatever way its stack does.
pub(crate) struct Registry<K> {
    /// With no watch, the registration is never valid.
    by_key: BTreeMap<K, Option<Watched>>,
    by_watch: BTreeMap<u64, K>,
}

impl<K: Copy + Ord> Registry<K> {
    pub(crate) fn new() -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_watch: BTreeMap::new(),
        }
    }

    /// Returns what was there.
    pub(crate) fn insert(&mut self, key: K, watched: Option<Watched>) -> Option<Watched> {
        let replaced = self.remove(key);
        self.by_watch
            .extend(watched.as_ref().map(|watched| (watched.watch.id(), key)));
        self.by_key.insert(key, watched);
        replaced
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<Watched> {
        let watched = self.by_key.remove(&key)??;
        self.by_watch.remove(&watched.watch.id());
        Some(watched)
    }

    /// The registration that has this watch, and its range.
    pub(crate) fn of_watch(&self, id: u64) -> Option<(K, Range<usize>)> {
        let key = self.by_watch.get(&id)?;
        Some((*key, self.by_key.get(key)?.as_ref()?.range.clone()))
    }

    #[inline]
    pub(crate) fn is_valid(&self, key: K) -> Option<bool> {
        self.by_key.get(&key).map(is_valid)
    }

    /// `None` if there is no such registration.
    #[inline]
    pub(crate) fn are_valid(&self, keys: RangeInclusive<K>) -> Option<bool> {
        let found = self
            .by_key
            .range(keys.start()..)
            .take_while(|(key, _)| *key <= keys.end());
        found
            .map(|(_, watched)| is_valid(watched))
            .reduce(|all, next| all && next)
    }
}

#[inline]
fn is_valid(watched: &Option<Watched>) -> bool {
    watched
        .as_ref()
        .is_some_and(|watched| watched.watch.is_valid())
}
