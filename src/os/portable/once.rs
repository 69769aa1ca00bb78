// SPDX-License-Identifier: GPL-2.0

//! A cell that is filled once, and read without a lock.

use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

const EMPTY: u32 = 0;
const FILLING: u32 = 1;
const FULL: u32 = 2;

/// # Invariants
///
/// Only the thread that moved `state` to [`FILLING`] writes `value`, before it makes it [`FULL`].
pub(crate) struct SetOnce<T> {
    state: AtomicU32,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: Through a shared reference, one thread can move a value in and others can borrow it.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> SetOnce<T> {
    pub(crate) fn new() -> Self {
        Self {
            state: AtomicU32::new(EMPTY),
            value: UnsafeCell::new(None),
        }
    }

    pub(crate) fn as_ref(&self) -> Option<&T> {
        if self.state.load(Acquire) != FULL {
            return None;
        }
        // SAFETY: By the invariant the one write is over, and the load synchronised with it.
        unsafe { &*self.value.get() }.as_ref()
    }

    /// Returns whether the cell was empty. If not, it drops `value`.
    pub(crate) fn populate(&self, value: T) -> bool {
        let ours = self
            .state
            .compare_exchange(EMPTY, FILLING, Relaxed, Relaxed);
        if ours.is_ok() {
            // SAFETY: By the invariant we alone write, and nobody reads until the store below.
            unsafe { self.value.get().write(Some(value)) };
            self.state.store(FULL, Release);
        }
        ours.is_ok()
    }
}
