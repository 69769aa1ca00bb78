// SPDX-License-Identifier: BSD-2-Clause

//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic here aborts the process, so no lock is ever left poisoned.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
