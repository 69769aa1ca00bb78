// SPDX-License-Identifier: BSD-2-Clause

//! What threads share data with. The model check puts loom's types in place of these.

pub(crate) use std::sync::{Mutex, atomic};
use std::sync::{MutexGuard, PoisonError};

/// Locks a mutex. No critical section here leaves its data half changed if it unwinds.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The standard cell with loom's interface, which tells reads from writes.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
