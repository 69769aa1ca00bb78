// SPDX-License-Identifier: GPL-2.0

//! MMU notifiers.
//!
//! C header: `include/linux/mmu_notifier.h`

use core::{ops::Deref, pin::Pin};

use kernel::{
    alloc::{flags::GFP_KERNEL_ACCOUNT, KBox},
    bindings, current,
    ffi::c_int,
    mm::Mm,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
    },
    types::Opaque,
};

use super::task::id_of;
use crate::{
    os::{
        error::{Error, Result, EPERM},
        interface::{Change, Listener, SpaceId},
    },
    protocol::event::Span,
};

/// Whether a pinned page can be copied on write after a change of its protection. No kernel that
/// this back end builds for does that.
pub(crate) fn protection_replaces_pages() -> bool {
    false
}

fn change(event: bindings::mmu_notifier_event) -> Change {
    match event {
        bindings::mmu_notifier_event_MMU_NOTIFY_UNMAP => Change::Unmap,
        bindings::mmu_notifier_event_MMU_NOTIFY_CLEAR => Change::Clear,
        bindings::mmu_notifier_event_MMU_NOTIFY_PROTECTION_VMA => Change::MappingProtection,
        bindings::mmu_notifier_event_MMU_NOTIFY_PROTECTION_PAGE
        | bindings::mmu_notifier_event_MMU_NOTIFY_SOFT_DIRTY => Change::PageProtection,
        bindings::mmu_notifier_event_MMU_NOTIFY_MIGRATE
        | bindings::mmu_notifier_event_MMU_NOTIFY_EXCLUSIVE => Change::ToDevice,
        _ => Change::Unknown,
    }
}

#[repr(C)]
struct Subscription<T> {
    /// First, so that its address is that of the whole.
    raw: Opaque<bindings::mmu_notifier>,
    unregistering: Atomic<bool>,
    listener: T,
}

impl<T: Listener> Subscription<T> {
    const OPS: &bindings::mmu_notifier_ops = &bindings::mmu_notifier_ops {
        invalidate_range_start: Some(Self::range_start),
        invalidate_range_end: Some(Self::range_end),
        release: Some(Self::release),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// As for [`Self::range_end`].
    unsafe extern "C" fn range_start(
        raw: *mut bindings::mmu_notifier,
        range: *const bindings::mmu_notifier_range,
    ) -> c_int {
        // SAFETY: The requirements are the same.
        unsafe { Self::range_end(raw, range) };
        0
    }

    /// # Safety
    ///
    /// `raw` is the field of a live `Self`, and `range` is valid for reads.
    unsafe extern "C" fn range_end(
        raw: *mut bindings::mmu_notifier,
        range: *const bindings::mmu_notifier_range,
    ) {
        // SAFETY: The caller vouches for both, and `raw` is at offset 0.
        let (this, range) = unsafe { (&*raw.cast::<Self>(), &*range) };
        let span = Span {
            start: range.start as u64,
            end: range.end as u64,
        };
        this.listener.invalidate(span, change(range.event));
    }

    /// # Safety
    ///
    /// `raw` is the field of a live `Self`.
    unsafe extern "C" fn release(raw: *mut bindings::mmu_notifier, _: *mut bindings::mm_struct) {
        // SAFETY: The caller vouches for `raw`, which is at offset 0.
        let this = unsafe { &*raw.cast::<Self>() };
        if !this.unregistering.load(Relaxed) {
            this.listener.release();
        }
    }
}

/// A listener that is attached to an address space. It does not keep the pages of that alive.
///
/// # Invariants
///
/// `subscription.raw` was registered with `mm`, and has not been unregistered.
pub(crate) struct Notifier<T: Listener> {
    subscription: Pin<KBox<Subscription<T>>>,
    mm: ARef<Mm>,
}

// SAFETY: The listener is `Send`, and any thread may unregister.
unsafe impl<T: Listener> Send for Notifier<T> {}
// SAFETY: A shared reference reaches only the listener and `mm`, which are `Sync`.
unsafe impl<T: Listener> Sync for Notifier<T> {}

impl<T: Listener> Notifier<T> {
    /// Attaches to the caller's address space. Fails with `EINTR` if any signal is pending.
    pub(crate) fn new(listener: T) -> Result<Self> {
        let task = current!();
        let mm = task.mm().ok_or(EPERM)?;
        let subscription = Subscription {
            raw: Opaque::new(bindings::mmu_notifier {
                ops: Subscription::<T>::OPS,
                ..pin_init::zeroed()
            }),
            unregistering: Atomic::new(false),
            listener,
        };
        let subscription = KBox::pin(subscription, GFP_KERNEL_ACCOUNT)?;
        // SAFETY: `mm` has users. The subscription is pinned, its operations match its type, and
        // on success `drop` unregisters it before it is freed.
        Error::check(unsafe {
            bindings::mmu_notifier_register(subscription.raw.get(), mm.as_raw())
        })?;
        // INVARIANT: Just registered.
        Ok(Self {
            subscription,
            mm: ARef::from(&**mm),
        })
    }

    pub(crate) fn space(&self) -> SpaceId {
        id_of(&self.mm)
    }
}

impl<T: Listener> Deref for Notifier<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.subscription.listener
    }
}

impl<T: Listener> Drop for Notifier<T> {
    fn drop(&mut self) {
        // Unregistering calls `release` too, although the address space lives on.
        self.subscription.unregistering.store(true, Relaxed);
        // SAFETY: By the invariant it is registered with `mm`. The call waits for the callbacks
        // that are running, so the subscription can be freed afterwards.
        unsafe { bindings::mmu_notifier_unregister(self.subscription.raw.get(), self.mm.as_raw()) };
    }
}
