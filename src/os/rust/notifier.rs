// SPDX-License-Identifier: GPL-2.0

//! MMU notifiers.
//!
//! C header: `include/linux/mmu_notifier.h`

use core::ops::Deref;

use kernel::{alloc::KBox, bindings, current, ffi::c_int, types::Opaque};

use super::{memory::boxed, task::id_of};
use crate::{
    os::{
        error::{Error, Result, EPERM},
        interface::{Change, Invalidation, Listener, MappingLock, Payer},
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
    listener: T,
}

impl<T: Listener> Subscription<T> {
    const OPS: &bindings::mmu_notifier_ops = &bindings::mmu_notifier_ops {
        invalidate_range_start: Some(Self::range_start),
        invalidate_range_end: Some(Self::range_end),
        release: Some(Self::release),
        free_notifier: Some(Self::free),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `raw` is the field of a live `Self`, and `range` is valid for reads.
    #[inline(always)]
    unsafe fn invalidate(
        raw: *mut bindings::mmu_notifier,
        range: *const bindings::mmu_notifier_range,
        is_start: bool,
    ) {
        // SAFETY: The caller vouches for both, and `raw` is at offset 0.
        let (this, range) = unsafe { (&*raw.cast::<Self>(), &*range) };
        this.listener.invalidate(Invalidation {
            span: Span {
                start: range.start as u64,
                end: range.end as u64,
            },
            change: change(range.event),
            is_start,
            may_sleep: range.flags & bindings::MMU_NOTIFIER_RANGE_BLOCKABLE != 0,
        });
    }

    /// # Safety
    ///
    /// As for [`Self::invalidate`].
    unsafe extern "C" fn range_start(
        raw: *mut bindings::mmu_notifier,
        range: *const bindings::mmu_notifier_range,
    ) -> c_int {
        // SAFETY: The requirements are the same.
        unsafe { Self::invalidate(raw, range, true) };
        0
    }

    /// # Safety
    ///
    /// As for [`Self::invalidate`].
    unsafe extern "C" fn range_end(
        raw: *mut bindings::mmu_notifier,
        range: *const bindings::mmu_notifier_range,
    ) {
        // SAFETY: The requirements are the same.
        unsafe { Self::invalidate(raw, range, false) };
    }

    /// # Safety
    ///
    /// `raw` is the field of a live `Self`.
    unsafe extern "C" fn release(raw: *mut bindings::mmu_notifier, _: *mut bindings::mm_struct) {
        // SAFETY: The caller vouches for `raw`, which is at offset 0.
        unsafe { &*raw.cast::<Self>() }.listener.release();
    }

    /// # Safety
    ///
    /// `raw` is the field of a `Self` from `KBox::into_raw`, which nothing uses any more.
    unsafe extern "C" fn free(raw: *mut bindings::mmu_notifier) {
        // SAFETY: The caller vouches for `raw`, which is at offset 0.
        drop(unsafe { KBox::from_raw(raw.cast::<Self>()) });
    }
}

/// Waits until the notifier callbacks that are running have returned.
pub(crate) fn await_callbacks() {
    // SAFETY: It has no requirement but that the caller may sleep.
    unsafe { bindings::mmu_notifier_synchronize() };
}

/// A listener that is attached to an address space. It does not keep the pages of that alive.
///
/// Dropping this waits for nothing. The listener is dropped later, where it cannot sleep.
///
/// # Invariants
///
/// The subscription is from `KBox::into_raw`. It was registered, and has not been put.
pub(crate) struct Notifier<T: Listener>(*mut Subscription<T>);

// SAFETY: The listener is `Send`, and any thread may put the subscription.
unsafe impl<T: Listener> Send for Notifier<T> {}
// SAFETY: A shared reference reaches only the listener, which is `Sync`.
unsafe impl<T: Listener> Sync for Notifier<T> {}

impl<T: Listener> Notifier<T> {
    /// Attaches to the caller's address space, whose mapping lock it takes unless that is `held`.
    /// Fails with `EINTR` if any signal is pending.
    ///
    /// # Safety
    ///
    /// The module must not be unloaded until `listener` has been dropped.
    pub(crate) unsafe fn new(listener: T, held: Option<&MappingLock>) -> Result<Self> {
        let task = current!();
        let mm = task.mm().ok_or(EPERM)?;
        let raw = Opaque::new(bindings::mmu_notifier {
            ops: Subscription::<T>::OPS,
            ..pin_init::zeroed()
        });
        let subscription = KBox::into_raw(boxed(Subscription { raw, listener }, Payer::Cgroup)?);
        let register = match held.is_some_and(|lock| lock.space() == id_of(mm)) {
            true => bindings::__mmu_notifier_register,
            false => bindings::mmu_notifier_register,
        };
        // SAFETY: `mm` has users, and we hold its lock for the call that needs that. The operations
        // match the subscription's type, and it stays in place until the last of them frees it.
        let registered = Error::check(unsafe { register(subscription.cast(), mm.as_raw()) });
        // SAFETY: After a failure the kernel has kept no pointer to it.
        registered.inspect_err(|_| unsafe { Subscription::<T>::free(subscription.cast()) })?;
        // INVARIANT: Just registered.
        Ok(Self(subscription))
    }
}

impl<T: Listener> Deref for Notifier<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariants it has not been freed.
        unsafe { &(*self.0).listener }
    }
}

impl<T: Listener> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants we own the reference that registering gave.
        unsafe { bindings::mmu_notifier_put(self.0.cast()) };
    }
}
