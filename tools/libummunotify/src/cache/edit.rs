// SPDX-License-Identifier: BSD-2-Clause

//! All that changes the index: merging, insertion, events and eviction.
//!
//! The lock is never held across a call to the backend. Entries that leave the index are released
//! after it is dropped, so that a slow deregistration holds nobody up.

use std::ops::Range;

use super::{
    budget::Budget,
    chore::Chore,
    directory::Directory,
    entry::{Entry, Extent},
    index::{Index, Key, key_of},
    pool::Counted,
    types::{Access, Invalidations, Options},
};
use crate::monitor::{Monitor, SealPolicy};

/// A miss takes in only so many events, so that it does not pay for all that has died.
pub(super) const EVENTS_PER_MISS: usize = 16;

/// What the lock guards.
pub(super) struct State<R> {
    pub(super) index: Index<R>,
    pub(super) invalidations: Invalidations,
    pub(super) evictions: u64,
    /// What is being registered now and may then be cached, under the number of its miss.
    pub(super) awaited: Vec<(u64, Range<usize>)>,
    /// `None` if the backend's pins cannot be relied on.
    pub(super) policy: Option<SealPolicy>,
}

impl<R> State<R> {
    pub(super) fn new(may_seal: bool) -> Self {
        Self {
            index: Index::new(),
            invalidations: Invalidations::default(),
            evictions: 0,
            awaited: Vec::new(),
            policy: may_seal.then(SealPolicy::new),
        }
    }

    pub(super) fn wants_seal(&self, entry: &Entry<R>) -> bool {
        let policy = self.policy.as_ref();
        policy.is_some_and(|policy| policy.wants(&entry.range))
    }
}

/// One hold of the lock.
pub(super) struct Edit<'a, R> {
    pub(super) state: &'a mut State<R>,
    pub(super) directory: &'a Directory<Entry<R>>,
    pub(super) monitor: Option<&'a Monitor>,
    pub(super) budget: &'a Budget,
    pub(super) options: &'a Options,
    /// References to release once the lock is dropped.
    pub(super) retired: Vec<Counted<Entry<R>>>,
    /// The bytes that releasing those should unpin.
    pub(super) freed: usize,
    /// What else to do then.
    pub(super) chores: Vec<Chore<R>>,
}

impl<'a, R> Edit<'a, R> {
    pub(super) fn layers(&self) -> impl Iterator<Item = Access> + use<'a, R> {
        let layers = self.directory.layers();
        layers.map(|(key, _)| Access::from_bits_retain(key))
    }

    pub(super) fn retire(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            if let Some(entry) = self.state.index.remove(key, self.directory) {
                if entry.is_only_reference() {
                    self.freed += entry.range.len();
                }
                self.retired.push(entry);
            }
        }
    }

    /// Drops all that overlaps `range`, and keeps what is being registered there from being cached.
    pub(super) fn forget(&mut self, range: Range<usize>) {
        let apart = |other: &Range<usize>| other.end <= range.start || range.end <= other.start;
        self.state.awaited.retain(|(_, other)| apart(other));
        for layer in self.layers() {
            let overlapping = self.state.index.reaching(layer, range.end, range.start);
            self.retire(keys(overlapping));
        }
    }

    /// Retires entries that have died. Returns how many events it took, which is at most `limit`.
    pub(super) fn take_in_events(&mut self, limit: usize) -> usize {
        let Some(monitor) = self.monitor.filter(|monitor| monitor.has_events()) else {
            return 0;
        };
        let mut events = Vec::new();
        // What could not be read stays pending, and no lookup relies on events.
        let _ = monitor.drain_at_most(limit, &mut events);
        let taken = events.len();
        events.into_iter().for_each(|event| self.take_in(event));
        taken
    }

    /// Drops dead entries or else an idle one, with a bounded effort. Says whether any was idle.
    fn evict_some(&mut self) -> bool {
        let before = self.freed;
        self.take_in_events(EVENTS_PER_MISS);
        if self.freed > before {
            return true;
        }
        let oldest = self.state.index.oldest_idle();
        self.state.evictions += u64::from(oldest.is_some());
        self.retire(oldest);
        oldest.is_some()
    }

    /// Evicts `bytes`, however hard they are to find, or else all that is idle.
    pub(super) fn evict(&mut self, bytes: usize) {
        while self.freed < bytes && (self.evict_some() || self.state.index.may_have_idle()) {}
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        self.budget.left().saturating_add(self.freed) >= bytes
    }

    /// Evicts until the budget will have room for `extent`. Says whether it will.
    pub(super) fn make_room(&mut self, extent: &Extent) -> bool {
        let bytes = extent.range.len();
        if bytes > self.options.max_bytes {
            return false;
        }
        if !self.has_room_for(bytes) {
            self.retire(keys(self.idle_parts(extent)));
        }
        while !self.has_room_for(bytes) {
            if !self.evict_some() {
                return false;
            }
        }
        true
    }

    /// The entries that `extent` would make needless.
    fn parts(&self, extent: &Extent) -> impl Iterator<Item = &Counted<Entry<R>>> {
        self.layers()
            .filter(|layer| self.options.serves(extent.access, *layer))
            .flat_map(|layer| self.state.index.inside(layer, extent.range.clone()))
    }

    fn idle_parts(&self, extent: &Extent) -> impl Iterator<Item = &Counted<Entry<R>>> {
        self.parts(extent).filter(|entry| entry.is_only_reference())
    }

    /// Widens a request, to at most `limit` bytes, so that it takes in entries that it overlaps.
    /// Returns `None` if that adds nothing, or would take more room from others than the request.
    pub(super) fn merge(&self, request: &Extent, limit: usize) -> Option<Extent> {
        let (index, range) = (&self.state.index, &request.range);
        let mut merged = request.clone();
        let may_merge = |layer: &Access| self.options.may_merge(*layer, request.access);
        for layer in self.layers().filter(may_merge) {
            let below = index.reaching(layer, range.start, range.start).take(1);
            for entry in below.chain(index.starting_in(layer, range.clone())) {
                let start = merged.range.start.min(entry.range.start);
                let end = merged.range.end.max(entry.range.end);
                if end - start <= limit && entry.is_valid() {
                    merged.range = start..end;
                    merged.access |= entry.access;
                }
                if entry.range.start >= range.start && entry.range.end > range.end {
                    break;
                }
            }
        }
        let reused = || -> usize { self.idle_parts(&merged).map(|part| part.range.len()).sum() };
        let bytes = merged.range.len();
        let fits = || self.has_room_for(bytes) || bytes <= range.len() + reused();
        (merged != *request && fits()).then_some(merged)
    }

    /// Ends the wait for a miss. Says whether its registration may still be cached.
    pub(super) fn stop_awaiting(&mut self, miss: u64) -> bool {
        let awaited = &mut self.state.awaited;
        let position = awaited.iter().position(|(number, _)| *number == miss);
        position.map(|at| awaited.swap_remove(at)).is_some()
    }

    /// Clears the way for `extent` to be inserted in the index. Says whether it can be.
    pub(super) fn make_place(&mut self, extent: &Extent) -> bool {
        if !self.directory.add_layer(extent.access.bits()) {
            return false;
        }
        // One that contains it is dead, or came from a miss that raced with this one.
        let (index, range) = (&self.state.index, &extent.range);
        let containing = index.reaching(extent.access, range.start + 1, range.end - 1);
        self.retire(keys(containing.chain(self.parts(extent))));
        while self.state.index.len() >= self.options.max_entries {
            if !self.evict_some() {
                return false;
            }
        }
        true
    }
}

fn keys<'a, R: 'a>(entries: impl Iterator<Item = &'a Counted<Entry<R>>>) -> Vec<Key> {
    entries.map(|entry| key_of(entry)).collect()
}
