// SPDX-License-Identifier: GPL-2.0

//! MMU notifiers that keep the module loaded until the kernel has freed them.
//!
//! The kernel frees a dropped notifier after a grace period, by calling this module. A reference to
//! the module would cover that, but `rmmod` would then fail for a while after the last `close`.

use core::ops::Deref;

use super::{
    backend::{self, await_callbacks, Arc, Attachable, Word64},
    error::Result,
    interface::{Invalidation, Listener, MappingLock, Payer},
};
use crate::protocol::words::Word;

/// The only source of notifiers. Dropping it waits until all of them have been dropped and freed.
///
/// # Invariants
///
/// The word is the number of [`Counted`] listeners that were made from this and not yet dropped.
pub(crate) struct Notifiers(Arc<Word64>);

impl Notifiers {
    pub(crate) fn new() -> Result<Self> {
        // INVARIANT: There are none yet.
        Ok(Self(Arc::new(Word64::new(0), Payer::Kernel)?))
    }

    /// Attaches to the caller's address space, whose mapping lock it takes unless that is `held`.
    /// Fails with `EINTR` if any signal is pending.
    pub(crate) fn attach<T>(&self, listener: T, held: Option<&MappingLock>) -> Result<Notifier<T>>
    where
        Counted<T>: Attachable,
    {
        // INVARIANT: The share that is made next undoes this.
        self.0.fetch_add(1);
        let _share = Share(self.0.clone());
        // SAFETY: Like every registration, `self` is dropped before the module is unloaded. By its
        // invariant, that waits until the listener has been dropped.
        unsafe { backend::Notifier::new(Counted { listener, _share }, held) }.map(Notifier)
    }
}

impl Drop for Notifiers {
    /// A callback still has a few instructions to run after it has lowered the count. It runs them
    /// with softirqs off, and unloading waits for an RCU grace period before it frees the code.
    fn drop(&mut self) {
        while self.0.load() != 0 {
            await_callbacks();
        }
    }
}

/// A listener that is attached to an address space. It does not keep the pages of that alive.
///
/// Dropping this waits for nothing. The listener is dropped later, where it cannot sleep.
pub(crate) struct Notifier<T>(backend::Notifier<Counted<T>>)
where
    Counted<T>: Attachable;

impl<T> Deref for Notifier<T>
where
    Counted<T>: Attachable,
{
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.listener
    }
}

/// What a back end attaches.
pub(crate) struct Counted<T> {
    listener: T,
    /// Last, so that it is dropped after the listener.
    _share: Share,
}

impl<T: Listener> Listener for Counted<T> {
    #[inline(always)]
    fn invalidate(&self, call: Invalidation) {
        self.listener.invalidate(call);
    }

    fn release(&self) {
        self.listener.release();
    }
}

/// One of the count of a [`Notifiers`].
struct Share(Arc<Word64>);

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_add(1u64.wrapping_neg());
    }
}
