// SPDX-License-Identifier: GPL-2.0

//! Those who wait on a file: in `read`, in `poll`, or for `SIGIO`.

use super::{sync::SpinLockGuard, sys};
use crate::os::error::{Error, Result};

/// # Invariants
///
/// This owns one reference to the glue's structure.
pub(crate) struct Waiters(*mut sys::umn_waiters);

// SAFETY: Any thread may drop the reference.
unsafe impl Send for Waiters {}
// SAFETY: The wait queue and the fasync list do their own locking.
unsafe impl Sync for Waiters {}

impl Waiters {
    /// # Safety
    ///
    /// The caller gives up a reference to `raw`.
    pub(super) unsafe fn from_raw(raw: *mut sys::umn_waiters) -> Self {
        Self(raw)
    }

    /// Unlocks, and sleeps until woken. Fails with `ERESTARTSYS` if a signal is pending.
    pub(crate) fn wait<T>(&self, guard: SpinLockGuard<'_, T>) -> Result {
        // SAFETY: By the invariant the waiters are live. We hold the lock, and hand it over.
        Error::check(unsafe { sys::umn_waiters_wait(self.0, guard.into_raw()) })
    }

    /// Wakes one thread in [`Self::wait`], and all that poll. Does not sleep.
    pub(crate) fn wake_reader(&self) {
        // SAFETY: By the invariant the waiters are live.
        unsafe { sys::umn_waiters_wake_reader(self.0) };
    }

    /// As [`Self::wake_reader`], and sends `SIGIO` too.
    pub(crate) fn wake(&self, hung_up: bool) {
        // SAFETY: By the invariant the waiters are live.
        unsafe { sys::umn_waiters_wake(self.0, hung_up) };
    }
}

impl Clone for Waiters {
    fn clone(&self) -> Self {
        // SAFETY: By the invariant the waiters are live.
        unsafe { sys::umn_waiters_get(self.0) };
        // INVARIANT: Just taken.
        Self(self.0)
    }
}

impl Drop for Waiters {
    fn drop(&mut self) {
        // SAFETY: By the invariant the reference is ours.
        unsafe { sys::umn_waiters_put(self.0) };
    }
}
