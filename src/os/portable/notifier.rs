// SPDX-License-Identifier: GPL-2.0

//! MMU notifiers.

use core::{ops::Deref, ptr};

use super::{
    memory::{boxed, Boxed},
    sys,
    task::current_address_space,
};
use crate::os::{
    error::{Error, Result, EPERM},
    interface::{Listener, MappingLock, Payer},
};

/// Whether a pinned page can be copied on write after a change of its protection.
pub(crate) fn protection_replaces_pages() -> bool {
    // SAFETY: It returns a constant.
    unsafe { sys::umn_protection_replaces_pages() }
}

/// The one type of listener that the glue's calls reach.
///
/// # Safety
///
/// The functions from `umn_rust_invalidate` on take their listener to be of this type.
pub(crate) unsafe trait ExportedListener: Listener {}

/// Waits until the notifier callbacks that are running have returned.
pub(crate) fn await_callbacks() {
    // SAFETY: It has no requirement but that the caller may sleep.
    unsafe { sys::umn_await_callbacks() };
}

/// A listener that is attached to an address space. It does not keep the pages of that alive.
///
/// Dropping this waits for nothing. The listener is dropped later, where it cannot sleep.
///
/// # Invariants
///
/// `raw` has not been put, and owns the box that `listener` points to.
pub(crate) struct Notifier<T: ExportedListener> {
    raw: *mut sys::umn_notifier,
    listener: *const T,
}

// SAFETY: The listener is `Send`, and any thread may put the notifier.
unsafe impl<T: ExportedListener> Send for Notifier<T> {}
// SAFETY: A shared reference reaches only the listener, which is `Sync`.
unsafe impl<T: ExportedListener> Sync for Notifier<T> {}

impl<T: ExportedListener> Notifier<T> {
    /// Attaches to the caller's address space, whose mapping lock it takes unless that is `held`.
    /// Fails with `EINTR` if any signal is pending.
    ///
    /// # Safety
    ///
    /// The module must not be unloaded until `listener` has been dropped.
    pub(crate) unsafe fn new(listener: T, held: Option<&MappingLock>) -> Result<Self> {
        let space = current_address_space().ok_or(EPERM)?;
        let locked = held.is_some_and(|lock| lock.space() == space);
        let listener = Boxed::into_raw(boxed(listener, Payer::Cgroup)?);
        let mut raw = ptr::null_mut();
        // SAFETY: The caller has an address space, and holds its lock if `locked`. The listener is
        // of the type that the callbacks expect, and we give its box up.
        Error::check(unsafe { sys::umn_notifier_attach(listener.cast(), locked, &mut raw) })?;
        // INVARIANT: Just attached.
        Ok(Self { raw, listener })
    }
}

impl<T: ExportedListener> Deref for Notifier<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariants it has not been freed.
        unsafe { &*self.listener }
    }
}

impl<T: ExportedListener> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants it is ours to put.
        unsafe { sys::umn_notifier_put(self.raw) };
    }
}
