// SPDX-License-Identifier: BSD-2-Clause

//! What a cache, its handles and its thread share; and the two things that need no lock, which are
//! a hit and a release.

use std::{
    num::NonZeroU32,
    ops::Range,
    sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use super::{
    budget::Budget,
    directory::{Directory, Tree},
    edit::{Edit, State},
    entry::Entry,
    pool::{Counted, Pool, Released, Slot},
    recency,
    types::{Access, Backend, Options, Statistics},
};
use crate::{
    error::Result,
    fork::ForkGuard,
    mapping::Mapping,
    monitor::Monitor,
    sync::{Mutex, lock},
};

pub(super) type Reference<B> = Counted<Entry<<B as Backend>::Registration>>;

/// # Invariants
///
/// `directory` is given only slots of `pool`. Every [`Reference`] that is passed to a method is of
/// `pool` or of none, and whoever holds one keeps this alive.
pub(super) struct Shared<B: Backend> {
    state: Mutex<State<B::Registration>>,
    directory: Directory<Entry<B::Registration>>,
    pub(super) pool: Pool<Entry<B::Registration>>,
    pub(super) budget: Budget,
    pub(super) backend: B,
    monitor: Option<Monitor>,
    pub(super) options: Options,
    /// A fork child must take none of the locks, which another thread may have held at the fork,
    /// and must leave the parent's registrations alone.
    pub(super) guard: ForkGuard,
    /// A page that holds nothing, whose registration serves requests for no bytes.
    placeholder: Mapping,
    pub(super) misses: AtomicU64,
    pub(super) pinned_bytes: AtomicUsize,
}

impl<B: Backend> Shared<B> {
    pub(super) fn new(backend: B, monitor: Option<Monitor>, options: Options) -> Result<Self> {
        let placeholder = Mapping::private(1)?;
        // Otherwise its first pin would replace the page.
        placeholder.first_word::<AtomicU32>().store(0, Relaxed);
        Ok(Self {
            state: Mutex::new(State::new(backend.pins_pages())),
            directory: Directory::new(),
            pool: Pool::new(),
            budget: Budget::new(options.max_bytes),
            backend,
            monitor,
            options,
            guard: ForkGuard::new()?,
            placeholder,
            misses: AtomicU64::new(0),
            pinned_bytes: AtomicUsize::new(0),
        })
    }

    /// The addresses to look up for a request. They are empty if the request wraps round.
    pub(super) fn range(&self, address: usize, length: usize) -> Range<usize> {
        let placeholder = self.placeholder.start().as_ptr() as usize;
        match length {
            0 => placeholder..placeholder + 1,
            _ => address..address.wrapping_add(length),
        }
    }

    /// Looks for a hit where nearly all are, and otherwise in each layer.
    #[inline(always)]
    pub(super) fn find(
        &self,
        address: usize,
        length: usize,
        access: Access,
    ) -> Option<Reference<B>> {
        let range = address..address.wrapping_add(length);
        let probed = match range.is_empty() {
            true => Err(None),
            false => self.probe(self.directory.latest(), &range, access),
        };
        probed.map_or_else(
            |wrong| self.find_further(address, length, access, wrong),
            Some,
        )
    }

    #[cold]
    #[inline(never)]
    fn find_further(
        &self,
        address: usize,
        length: usize,
        access: Access,
        wrong: Option<Reference<B>>,
    ) -> Option<Reference<B>> {
        wrong.into_iter().for_each(|entry| self.release(entry));
        let range = Some(self.range(address, length)).filter(|range| !range.is_empty())?;
        self.search(&range, access, |entry| self.release(entry))
    }

    /// Looks for a hit in each layer. A reference that it takes in vain goes to `release`.
    pub(super) fn search(
        &self,
        range: &Range<usize>,
        access: Access,
        mut release: impl FnMut(Reference<B>),
    ) -> Option<Reference<B>> {
        for (key, layer) in self.directory.layers() {
            if self.options.serves(Access::from_bits_retain(key), access) {
                match self.probe(layer, range, access) {
                    Ok(entry) => return Some(entry),
                    Err(wrong) => wrong.into_iter().for_each(&mut release),
                }
            }
        }
        None
    }

    /// Returns a hit, or else the reference that it took in vain, if it took one.
    #[inline(always)]
    fn probe(
        &self,
        tree: &Tree<Entry<B::Registration>>,
        range: &Range<usize>,
        access: Access,
    ) -> std::result::Result<Reference<B>, Option<Reference<B>>> {
        let slot = tree.find(range.start).ok_or(None)?;
        // SAFETY: By the invariant the slot is of the pool, which outlives the reference.
        let entry = unsafe { Slot::hit(slot) }.ok_or(None)?;
        if entry.covers(range) && self.options.serves(entry.access, access) && entry.is_valid() {
            entry.last_used.store(recency::now(), Relaxed);
            return Ok(entry);
        }
        entry.was_no_hit();
        Err(Some(entry))
    }

    #[inline]
    pub(super) fn release(&self, entry: Reference<B>) {
        match entry.release() {
            Released::Nothing => {}
            released => self.finish_release(released),
        }
    }

    #[cold]
    fn finish_release(&self, released: Released<Entry<B::Registration>>) {
        match released {
            Released::Idle(slot) if !self.guard.in_child() => lock(&self.state).index.unpark(slot),
            Released::Last(last) if last.child == self.child() => {
                // SAFETY: By the invariant the slot is of this pool, or of none.
                let entry = unsafe { self.pool.reclaim(last) };
                self.backend.deregister(entry.registration);
                if entry.charged {
                    self.budget.refund(entry.range.len());
                }
                self.pinned_bytes.fetch_sub(entry.range.len(), Relaxed);
            }
            _ => {}
        }
    }

    /// This process, if it is a fork child of the one that made the cache.
    pub(super) fn child(&self) -> Option<NonZeroU32> {
        let id = self.guard.in_child().then(std::process::id);
        id.and_then(NonZeroU32::new)
    }

    /// The monitor, if there is one and it is this process's.
    pub(super) fn monitor(&self) -> Option<&Monitor> {
        let monitor = self.monitor.as_ref();
        monitor.filter(|monitor| !monitor.is_inherited())
    }

    /// Not for a fork child.
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut Edit<B::Registration>) -> T) -> T {
        self.edit_and_count(change).0
    }

    /// Also returns how many entries left the index.
    pub(super) fn edit_and_count<T>(
        &self,
        change: impl FnOnce(&mut Edit<B::Registration>) -> T,
    ) -> (T, usize) {
        let mut state = lock(&self.state);
        let mut edit = Edit {
            state: &mut state,
            directory: &self.directory,
            monitor: self.monitor.as_ref(),
            budget: &self.budget,
            options: &self.options,
            retired: Vec::new(),
            freed: 0,
            chores: Vec::new(),
        };
        let (result, retired, chores) = (change(&mut edit), edit.retired, edit.chores);
        drop(state);
        let mut gone = retired.len();
        retired.into_iter().for_each(|entry| self.release(entry));
        if !chores.is_empty() {
            gone += self.do_chores(chores);
        }
        (result, gone)
    }

    pub(super) fn forget(&self, range: Range<usize>) {
        if self.monitor().is_some() && !range.is_empty() {
            self.edit(|edit| edit.forget(range));
        }
    }

    pub(super) fn statistics(&self) -> Statistics {
        let unlocked = Statistics {
            misses: self.misses.load(Relaxed),
            pinned_bytes: self.pinned_bytes.load(Relaxed),
            kept: self.monitor.as_ref().map_or(0, Monitor::kept),
            ..Statistics::default()
        };
        if self.guard.in_child() {
            return unlocked;
        }
        let state = lock(&self.state);
        Statistics {
            hits: self.pool.hits(),
            invalidations: state.invalidations,
            evictions: state.evictions,
            entries: state.index.len(),
            ..unlocked
        }
    }
}
