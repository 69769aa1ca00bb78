// SPDX-License-Identifier: BSD-2-Clause

//! All that changes the index: misses, events and eviction.
//!
//! The lock is never held across a call to the backend. Entries that leave the index are released
//! after it is dropped, so that a slow deregistration holds nobody up.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    Access, Backend, Core, Invalidations, Reference, Statistics,
    index::{Entry, Index},
    pool::Counted,
    recency, warn_once,
};
use crate::{Error, Event, Monitor, Repeat, Result, Watch, lock};

pub(super) struct State<B: Backend> {
    index: Index<B::Registration>,
    invalidations: Invalidations,
    evictions: u64,
    /// Empty, and kept for its capacity.
    events: Vec<Event>,
}

impl<B: Backend> State<B> {
    pub(super) fn new() -> Self {
        Self {
            index: Index::new(),
            invalidations: Invalidations::default(),
            evictions: 0,
            events: Vec::new(),
        }
    }
}

/// One hold of the lock.
struct Edit<'a, B: Backend> {
    core: &'a Core<B>,
    state: &'a mut State<B>,
    retired: Vec<Reference<B>>,
}

impl<B: Backend> Edit<'_, B> {
    fn retire(&mut self, start: usize) {
        if let Some(entry) = self.state.index.remove(start) {
            self.core.directory.set(entry.range.clone(), None);
            self.retired.push(entry);
        }
    }

    fn retire_overlapping(
        &mut self,
        range: Range<usize>,
        which: fn(&Entry<B::Registration>) -> bool,
    ) {
        let doomed = self
            .state
            .index
            .overlapping(range)
            .filter(|entry| which(entry));
        for start in doomed.map(|entry| entry.range.start).collect::<Vec<_>>() {
            self.retire(start);
        }
    }

    /// Retires the entries that have died.
    fn take_in_events(&mut self) {
        let Some(monitor) = self
            .core
            .monitor
            .as_ref()
            .filter(|monitor| monitor.has_events())
        else {
            return;
        };
        let mut events = std::mem::take(&mut self.state.events);
        // What could not be read stays pending, and no lookup relies on events.
        let _ = monitor.drain(&mut events);
        for event in events.drain(..) {
            self.state.invalidations.count(event.causes);
            self.retire_overlapping(event.hint, |entry| !entry.is_valid());
        }
        self.state.events = events;
    }

    /// Returns the size of the evicted entry.
    fn evict_one(&mut self) -> Option<usize> {
        let before = self.state.index.bytes();
        let start = self.state.index.oldest_idle()?;
        self.retire(start);
        self.state.evictions += 1;
        Some(before - self.state.index.bytes())
    }

    /// Evicts until `range` can replace what it overlaps within the limits. Says whether it can.
    fn make_room(&mut self, range: &Range<usize>) -> bool {
        let options = self.core.options;
        if range.len() > options.max_bytes {
            return false;
        }
        loop {
            let index = &self.state.index;
            let (entries, bytes) = index.overlapping(range.clone()).fold(
                (index.len(), index.bytes()),
                |(entries, bytes), replaced| (entries - 1, bytes - replaced.range.len()),
            );
            if entries < options.max_entries && bytes <= options.max_bytes - range.len() {
                return true;
            }
            if self.evict_one().is_none() {
                return false;
            }
        }
    }

    /// What to register so that one entry serves both the request and all that it overlaps.
    fn merge(&mut self, range: &Range<usize>, access: Access) -> (Range<usize>, Access) {
        self.retire_overlapping(range.clone(), |entry| !entry.is_valid());
        let alone = (range.clone(), access);
        let merged = self.state.index.overlapping(range.clone()).fold(
            alone.clone(),
            |(all, access), entry| {
                (
                    all.start.min(entry.range.start)..all.end.max(entry.range.end),
                    access | entry.access,
                )
            },
        );
        if self.make_room(&merged.0) {
            merged
        } else {
            alone
        }
    }

    fn insert(&mut self, entry: Entry<B::Registration>) -> Reference<B> {
        // The pin may have hit its own watch, by breaking copy-on-write. It is then good for the
        // one use, and the next lookup finds the pages settled.
        if !entry.is_valid() || !self.make_room(&entry.range) {
            return Counted::alone(entry);
        }
        self.retire_overlapping(entry.range.clone(), |_| true);
        let [indexed, handed_out] = self.core.pool.insert(entry);
        self.core
            .directory
            .set(indexed.range.clone(), Some(indexed.0));
        self.state.index.insert(indexed);
        handed_out
    }
}

impl<B: Backend> Core<B> {
    fn edit<T>(&self, change: impl FnOnce(&mut Edit<B>) -> T) -> T {
        let mut state = lock(&self.state);
        let mut edit = Edit {
            core: self,
            state: &mut state,
            retired: Vec::new(),
        };
        let (result, retired) = (change(&mut edit), edit.retired);
        drop(state);
        retired.into_iter().for_each(|entry| self.release(entry));
        result
    }

    fn usable_monitor(&self) -> Option<&Monitor> {
        self.monitor
            .as_ref()
            .filter(|monitor| !monitor.is_inherited())
    }

    #[cold]
    pub(super) fn miss(&self, request: Range<usize>, access: Access) -> Result<Reference<B>> {
        let page = rustix::param::page_size();
        let end = request.end.checked_next_multiple_of(page);
        let range =
            request.start / page * page..end.ok_or(Error::Invalid("the range wraps round"))?;
        self.misses.fetch_add(1, Relaxed);
        if self.usable_monitor().is_none() {
            return self.register(range, access).map(Counted::alone);
        }

        recency::start_epoch();
        let (merged, merged_access) = self.edit(|edit| {
            edit.take_in_events();
            edit.merge(&range, access)
        });
        let is_larger = merged != range || merged_access != access;
        let entry = match is_larger.then(|| self.register(merged, merged_access)) {
            Some(Ok(entry)) => entry,
            _ => self.register_evicting(range, access)?,
        };
        Ok(self.edit(|edit| edit.insert(entry)))
    }

    fn register_evicting(
        &self,
        range: Range<usize>,
        access: Access,
    ) -> Result<Entry<B::Registration>> {
        loop {
            let pinned = self.pinned_bytes.load(Relaxed);
            match self.register(range.clone(), access) {
                // Another thread may have made room meanwhile.
                Err(Error::PinLimit { length })
                    if self.evict(length) || self.pinned_bytes.load(Relaxed) < pinned => {}
                result => return result,
            }
        }
    }

    /// Evicts about `wanted` bytes. Returns false if there was nothing to drop.
    fn evict(&self, mut wanted: usize) -> bool {
        self.edit(|edit| {
            edit.take_in_events();
            while let Some(evicted) = (wanted > 0).then(|| edit.evict_one()).flatten() {
                wanted = wanted.saturating_sub(evicted);
            }
            !edit.retired.is_empty()
        })
    }

    fn watch(&self, range: &Range<usize>) -> Option<Watch> {
        let monitor = self.usable_monitor()?;
        match monitor.watch(range.clone(), Repeat::Once) {
            // At the module's limit, an idle entry makes way.
            Err(Error::Limit) if self.evict(1) => monitor.watch(range.clone(), Repeat::Once),
            result => result,
        }
        .inspect_err(warn_once)
        .ok()
    }

    /// Watches first and pins second, so that no replacement falls between the two.
    fn register(&self, range: Range<usize>, access: Access) -> Result<Entry<B::Registration>> {
        let watch = self.watch(&range);
        let (start, length) = (range.start, range.len());
        let registration = self
            .backend
            .register(range.clone(), access)
            .map_err(|source| match source.raw_os_error() {
                Some(libc::ENOMEM) => Error::PinLimit { length },
                _ => Error::Register {
                    start,
                    length,
                    source,
                },
            })?;
        self.pinned_bytes.fetch_add(length, Relaxed);
        Ok(Entry {
            range,
            access,
            registration,
            watch,
            last_used: AtomicU64::new(recency::now()),
            child: self.child(),
        })
    }

    pub(super) fn progress(&self) -> usize {
        if !self.monitor.as_ref().is_some_and(Monitor::has_events) {
            return 0;
        }
        self.edit(|edit| {
            edit.take_in_events();
            edit.retired.len()
        })
    }

    pub(super) fn flush(&self) {
        if self.usable_monitor().is_some() {
            self.edit(|edit| edit.retire_overlapping(0..usize::MAX, |_| true));
        }
    }

    pub(super) fn statistics(&self) -> Statistics {
        let unlocked = Statistics {
            misses: self.misses.load(Relaxed),
            pinned_bytes: self.pinned_bytes.load(Relaxed),
            ..Statistics::default()
        };
        if self.guard.in_child() {
            return unlocked;
        }
        self.edit(|edit| Statistics {
            hits: self.pool.hits(),
            invalidations: edit.state.invalidations,
            evictions: edit.state.evictions,
            entries: edit.state.index.len(),
            ..unlocked
        })
    }
}
