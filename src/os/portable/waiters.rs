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

    /// Sleeps, without the lock, until woken. Fails with `ERESTARTSYS` if a signal is pending.
    pub(crate) fn wait<T>(&self, guard: &mut SpinLockGuard<'_, T>) -> Result {
        // SAFETY: By the invariant the waiters are live. The guard shows that we hold the lock,
        // which we hold again on return, and nothing borrows its value meanwhile.
        Error::check(unsafe { sys::umn_waiters_wait(self.0, guard.raw()) })
    }

    /// Tells everyone to look again. Does not sleep.
    pub(crate) fn wake(&self, hung_up: bool) {
        // SAFETY: By the invariant the waiters are live.
        unsafe { sys::umn_waiters_wake(self.0, hung_up) };
    }
}

impl Drop for Waiters {
    fn drop(&mut self) {
        // SAFETY: By the invariant the reference is ours.
        unsafe { sys::umn_waiters_put(self.0) };
    }
}
