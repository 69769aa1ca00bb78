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
    interface::{Listener, SpaceId},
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
/// `umn_rust_invalidate` and `umn_rust_release` take their listener to be of this type.
pub(crate) unsafe trait ExportedListener: Listener {}

/// A listener that is attached to an address space. It does not keep the pages of that alive.
///
/// # Invariants
///
/// `raw` is attached to `space`, which it keeps from being freed, and points to `listener`.
pub(crate) struct Notifier<T: ExportedListener> {
    raw: *mut sys::umn_notifier,
    listener: Boxed<T>,
    space: SpaceId,
}

// SAFETY: The listener is `Send`, and any thread may detach.
unsafe impl<T: ExportedListener> Send for Notifier<T> {}
// SAFETY: A shared reference reaches only the listener, which is `Sync`, and the id.
unsafe impl<T: ExportedListener> Sync for Notifier<T> {}

impl<T: ExportedListener> Notifier<T> {
    /// Attaches to the caller's address space. Fails with `EINTR` if any signal is pending.
    pub(crate) fn new(listener: T) -> Result<Self> {
        let space = current_address_space().ok_or(EPERM)?;
        let listener = boxed(listener)?;
        let (shared, mut raw) = (ptr::from_ref(&*listener).cast(), ptr::null_mut());
        // SAFETY: The caller has an address space. The listener is of the type that the callbacks
        // expect, and on success `drop` detaches it before it is freed.
        Error::check(unsafe { sys::umn_notifier_attach(shared, &mut raw) })?;
        // INVARIANT: Just attached.
        Ok(Self {
            raw,
            listener,
            space,
        })
    }

    pub(crate) fn space(&self) -> SpaceId {
        self.space
    }
}

impl<T: ExportedListener> Deref for Notifier<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.listener
    }
}

impl<T: ExportedListener> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant it is attached. The call waits for the callbacks that are
        // running, so the listener can be freed afterwards.
        unsafe { sys::umn_notifier_detach(self.raw) };
    }
}
