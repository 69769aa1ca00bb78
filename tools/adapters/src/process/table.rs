// SPDX-License-Identifier: BSD-2-Clause

//! What we know of the stacks' few long-lived objects, such as caches and domains.

use std::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    ops::Deref,
    sync::atomic::{
        AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

const ROWS: usize = 2048;
const FREE: usize = 0;
const RESERVED: usize = 1;

/// Values by the addresses of their objects. It takes no lock and allocates nothing, and a fork
/// child keeps it, as it keeps those objects.
pub(crate) struct Table<T> {
    /// No row beyond this many has been used.
    used: AtomicUsize,
    rows: [Row<T>; ROWS],
}

/// # Invariants
///
/// `value` is initialised unless the row is free, or is being filled in by [`Table::reserve`].
pub(crate) struct Row<T> {
    key: AtomicUsize,
    /// Unlike the value, this can be read of an object that another thread may be ending.
    tag: AtomicUsize,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: A value is written only by the thread that has reserved its row, and is then shared.
unsafe impl<T: Sync> Sync for Row<T> {}

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        let rows = [const {
            Row {
                key: AtomicUsize::new(FREE),
                tag: AtomicUsize::new(0),
                value: UnsafeCell::new(MaybeUninit::zeroed()),
            }
        }; ROWS];
        Self {
            used: AtomicUsize::new(0),
            rows,
        }
    }

    /// A row for an object that has no address yet. `None` if the table is full.
    pub(crate) fn reserve(&self, tag: usize, value: T) -> Option<&Row<T>> {
        let take = |row: &Row<T>| row.key.compare_exchange(FREE, RESERVED, Acquire, Relaxed);
        let index = self.rows.iter().position(|row| take(row).is_ok())?;
        self.used.fetch_max(index + 1, Relaxed);
        let row = &self.rows[index];
        row.tag.store(tag, Relaxed);
        // SAFETY: This thread has reserved the row, and its last user has done with it.
        unsafe { (*row.value.get()).write(value) };
        Some(row)
    }

    pub(crate) fn insert(&self, key: usize, tag: usize, value: T) -> Option<&Row<T>> {
        let row = self.reserve(tag, value)?;
        row.publish(key);
        Some(row)
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: usize) -> Option<&Row<T>> {
        let has_it = |row: &&Row<T>| row.key.load(Acquire) == key;
        let first = Some(&self.rows[0]).filter(has_it);
        first
            .or_else(|| self.rows().find(has_it))
            .filter(|_| key > RESERVED)
    }

    /// The value of one of these may be read only if its object cannot end meanwhile.
    #[inline]
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Row<T>> {
        let used = self.rows.iter().take(self.used.load(Relaxed));
        used.filter(|row| row.key.load(Acquire) > RESERVED)
    }
}

impl<T> Row<T> {
    pub(crate) fn publish(&self, key: usize) {
        self.key.store(key, Release);
    }

    /// Undoes [`publish`](Self::publish).
    pub(crate) fn withdraw(&self) {
        self.key.store(RESERVED, Relaxed);
    }

    pub(crate) fn key(&self) -> usize {
        self.key.load(Relaxed)
    }

    pub(crate) fn tag(&self) -> usize {
        self.tag.load(Relaxed)
    }

    /// # Safety
    ///
    /// Nobody uses the value again.
    pub(crate) unsafe fn release(&self) {
        self.key.store(FREE, Release);
    }
}

impl<T> Deref for Row<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: The table lends out only rows that it has filled in, and whoever releases one
        // vouches that this is not called again.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}
