// SPDX-License-Identifier: BSD-2-Clause

//! A miss, from choosing what to register to caching it; and the clearing out of dead entries.

use std::{
    io::Write,
    ops::Range,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{
    budget::Charge,
    edit::{EVENTS_PER_MISS, Edit},
    entry::{Entry, Extent},
    pool::Counted,
    recency,
    shared::{Reference, Shared},
    types::{Access, Backend},
};
use crate::{
    error::{Error, Result},
    monitor::{Monitor, Repeat, Watch},
};

/// Merging makes a registration at most this many times as long as its request. So no order of
/// requests can make the cache register much more than a program without one would.
const MAX_GROWTH: usize = 3;
/// `progress` lets go of the lock after so many events.
const EVENTS_PER_EDIT: usize = 1024;

impl<B: Backend> Shared<B> {
    #[cold]
    pub(super) fn miss(&self, asked: Range<usize>, access: Access) -> Result<Reference<B>> {
        let page = rustix::param::page_size();
        let end = asked.end.checked_next_multiple_of(page);
        let end = end.filter(|_| !asked.is_empty());
        let range =
            asked.start / page * page..end.ok_or(Error::Invalid("the range wraps round"))?;
        let request = Extent { range, access };
        if self.working_monitor().is_none() {
            self.misses.fetch_add(1, Relaxed);
            return self.register(&request, None).map(Counted::alone);
        }

        if let Some(entry) = self.look_again(&asked, access) {
            return Ok(entry);
        }
        let number = self.misses.fetch_add(1, Relaxed);
        recency::start_epoch();
        let limit = asked.len().saturating_mul(MAX_GROWTH);
        let made = match self.register_merged(number, &request, limit) {
            Some(entry) => Ok(entry),
            None => self.register_alone(&request),
        };
        self.insert(number, made)
    }

    /// A lookup without the lock can overlook an entry while the directory changes. It also passes
    /// over one that a recheck can keep.
    fn look_again(&self, asked: &Range<usize>, access: Access) -> Option<Reference<B>> {
        let search = |edit: &mut Edit<_>| self.search(asked, access, |it| edit.retired.push(it));
        let mut is_rechecked = false;
        let found = self.edit(|edit| {
            edit.take_in_events(EVENTS_PER_MISS);
            let found = search(edit);
            is_rechecked = found.is_none() && edit.recheck_for(asked, access);
            found
        });
        found.or_else(|| is_rechecked.then(|| self.edit(search))?)
    }

    fn register_merged(
        &self,
        number: u64,
        request: &Extent,
        limit: usize,
    ) -> Option<Entry<B::Registration>> {
        let limit = limit
            .max(request.range.len())
            .min(self.options.max_merged_bytes);
        let merged = self.edit(|edit| {
            let merged = edit.merge(request, limit.min(self.options.max_bytes));
            let awaited = merged.as_ref().unwrap_or(request).range.clone();
            edit.state.awaited.push((number, awaited));
            merged
        })?;
        self.register(&merged, Some(self.charge(&merged)?)).ok()
    }

    /// Registers just what was asked for, and evicts while the backend is full.
    fn register_alone(&self, request: &Extent) -> Result<Entry<B::Registration>> {
        let mut evicted = 0usize;
        loop {
            let charge = self.charge(request);
            let pinned = self.pinned_bytes.load(Relaxed);
            let result = self.register(request, charge);
            let wanted = match result.as_ref().map_err(Error::errno) {
                Err(libc::ENOMEM) => request.range.len(),
                // The rdma cgroup counts registrations, whatever their size.
                Err(libc::EAGAIN) => rustix::param::page_size(),
                _ => return result,
            };
            // Each round evicts as much as all before it, so a hopeless request takes few rounds.
            let wanted = wanted.max(evicted);
            evicted = evicted.saturating_add(wanted);
            // Another thread may have made room meanwhile.
            if !self.evict(wanted) && self.pinned_bytes.load(Relaxed) >= pinned {
                return result;
            }
        }
    }

    /// Makes room for `extent` under `max_bytes`, and takes it.
    fn charge(&self, extent: &Extent) -> Option<Charge<'_>> {
        loop {
            let charge = self.budget.charge(extent.range.len());
            // Another thread can take the room that this one makes.
            if charge.is_some() || !self.edit(|edit| edit.make_room(extent)) {
                return charge;
            }
        }
    }

    /// Evicts about `bytes`. Returns false if there was nothing to drop.
    fn evict(&self, bytes: usize) -> bool {
        self.edit(|edit| {
            edit.evict(bytes);
            !edit.retired.is_empty()
        })
    }

    fn watch(&self, range: &Range<usize>) -> Option<Watch> {
        let monitor = self.monitor()?;
        match monitor.watch(range.clone(), Repeat::Once) {
            // At the module's limit, an idle entry makes way.
            Err(Error::Limit) if self.evict(1) => monitor.watch(range.clone(), Repeat::Once),
            Err(Error::Closed) => return self.working_monitor().and(None),
            result => result,
        }
        .inspect_err(warn_once)
        .ok()
    }

    /// Watches first and pins second, so that no replacement falls between the two. Without a
    /// charge the entry cannot be cached, and needs no watch.
    fn register(&self, extent: &Extent, charge: Option<Charge>) -> Result<Entry<B::Registration>> {
        let Extent { range, access } = extent.clone();
        let watch = charge.as_ref().and_then(|_| self.watch(&range));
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
            charged: charge.map(Charge::keep).is_some(),
            child: self.child(),
        })
    }

    /// Ends a miss, and caches what it made if it can.
    fn insert(&self, number: u64, made: Result<Entry<B::Registration>>) -> Result<Reference<B>> {
        self.edit(|edit| {
            let is_wanted = edit.stop_awaiting(number);
            let entry = made?;
            let extent = Extent {
                range: entry.range.clone(),
                access: entry.access,
            };
            // The pin may have invalidated its own watch, by breaking copy-on-write. It is then
            // good for the one use, and the next lookup finds the pages settled.
            if !(is_wanted && entry.is_valid() && edit.make_place(&extent)) {
                return Ok(Counted::alone(entry));
            }
            // SAFETY: The index is in `self`, and by the invariant whoever gets the other reference
            // keeps `self` alive.
            Ok(match unsafe { self.pool.insert(entry) } {
                Ok([indexed, handed_out]) => {
                    edit.consider_seal(&indexed);
                    edit.state.index.insert(indexed, edit.directory);
                    handed_out
                }
                Err(entry) => Counted::alone(entry),
            })
        })
    }

    /// The monitor, if it can take watches. Once the program has closed its descriptor, nothing
    /// tells of entries that die, so the cache is emptied.
    fn working_monitor(&self) -> Option<&Monitor> {
        let monitor = self.monitor()?;
        if monitor.is_closed() {
            warn_once(&Error::Closed);
            self.forget(0..usize::MAX);
            return None;
        }
        Some(monitor)
    }

    pub(super) fn progress(&self) -> usize {
        let mut died = 0;
        while self.working_monitor().is_some_and(Monitor::has_events) {
            let (taken, gone) = self.edit_and_count(|edit| edit.take_in_events(EVENTS_PER_EDIT));
            died += gone;
            if taken < EVENTS_PER_EDIT {
                break;
            }
        }
        died
    }
}

/// Says once why a cache is not caching. A closed descriptor is told of even after another cause.
pub(super) fn warn_once(error: &Error) {
    static WARNED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    if !WARNED[usize::from(matches!(error, Error::Closed))].swap(true, Relaxed) {
        let message = format!("ummunotify: registrations are not being cached: {error}\n");
        let _ = std::io::stderr().write_all(message.as_bytes());
    }
}
