// SPDX-License-Identifier: GPL-2.0

//! Allocations, and copies to and from userspace.

use core::{
    marker::PhantomData,
    mem::{ManuallyDrop, MaybeUninit},
    ops::{Deref, DerefMut},
    ptr::NonNull,
    sync::atomic::{
        fence, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::sys;
use crate::os::{
    error::{Error, Result, ENOMEM},
    interface::Payer,
};

/// `glue/services.c` checks it against the kernel's.
pub(crate) const PAGE_SIZE: usize = if cfg!(pages = "64k") {
    64 << 10
} else if cfg!(pages = "16k") {
    16 << 10
} else {
    4 << 10
};

/// What `umn_alloc` promises.
const ALIGNMENT: usize = 8;

/// A value on the heap.
///
/// # Invariants
///
/// The pointer is from `umn_alloc`, and this owns the `T` that it points to.
pub(crate) struct Boxed<T>(NonNull<T>, PhantomData<T>);

// SAFETY: It owns a `T`, and any thread may free the allocation.
unsafe impl<T: Send> Send for Boxed<T> {}
// SAFETY: A shared reference gives only a `&T`.
unsafe impl<T: Sync> Sync for Boxed<T> {}

#[inline]
pub(crate) fn boxed<T>(value: T, payer: Payer) -> Result<Boxed<T>> {
    const { assert!(align_of::<T>() <= ALIGNMENT) };
    // SAFETY: It has no requirement but that the caller may sleep.
    let room = NonNull::new(unsafe { sys::umn_alloc(size_of::<T>(), payer == Payer::Cgroup) });
    let room = room.ok_or(ENOMEM)?.cast::<T>();
    // SAFETY: The new allocation is large enough and aligned.
    unsafe { room.write(value) };
    // INVARIANT: Just made.
    Ok(Boxed(room, PhantomData))
}

impl<T> Boxed<T> {
    pub(crate) fn into_raw(this: Self) -> *mut T {
        ManuallyDrop::new(this).0.as_ptr()
    }

    /// # Safety
    ///
    /// `raw` is from [`Self::into_raw`], and nothing else uses it from now on.
    pub(crate) unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: `into_raw` never returns null.
        Self(unsafe { NonNull::new_unchecked(raw) }, PhantomData)
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariants we own the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Boxed<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariants we own the value.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants we own the value and its memory, and neither is used again.
        unsafe {
            self.0.drop_in_place();
            sys::umn_free(self.0.as_ptr().cast());
        }
    }
}

struct Counted<T> {
    /// It would take centuries of leaked clones to overflow.
    owners: AtomicUsize,
    value: T,
}

/// A value with several owners.
///
/// # Invariants
///
/// The pointer is that of a [`Boxed`], and this is one of its `owners`.
pub(crate) struct Arc<T>(NonNull<Counted<T>>, PhantomData<T>);

// SAFETY: Each owner can borrow the value, and any can drop it.
unsafe impl<T: Send + Sync> Send for Arc<T> {}
// SAFETY: A shared reference can be cloned into an owner.
unsafe impl<T: Send + Sync> Sync for Arc<T> {}

impl<T> Arc<T> {
    pub(crate) fn new(value: T, payer: Payer) -> Result<Self> {
        let owners = AtomicUsize::new(1);
        let counted = ManuallyDrop::new(boxed(Counted { owners, value }, payer)?);
        // INVARIANT: We are the one owner.
        Ok(Self(counted.0, PhantomData))
    }

    fn counted(&self) -> &Counted<T> {
        // SAFETY: By the invariants it lives while we do.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        self.counted().owners.fetch_add(1, Relaxed);
        // INVARIANT: Counted just above.
        Self(self.0, PhantomData)
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T> Drop for Arc<T> {
    fn drop(&mut self) {
        if self.counted().owners.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            // SAFETY: We were the last owner, and the fence orders the others' uses before this.
            drop(unsafe { Boxed::from_raw(self.0.as_ptr()) });
        }
    }
}

/// A slice on whole pages, charged to the caller's cgroup. Dropping it may sleep.
///
/// # Invariants
///
/// This owns the values that the pointer points to. It is from `umn_alloc_pages`, unless there are
/// none, when it dangles.
pub(crate) struct Array<T>(NonNull<[T]>, PhantomData<T>);

// SAFETY: It owns its values, and any thread may free the allocation.
unsafe impl<T: Send> Send for Array<T> {}
// SAFETY: A shared reference gives only a `&[T]`.
unsafe impl<T: Sync> Sync for Array<T> {}

impl<T> Array<T> {
    pub(crate) fn new(len: usize, mut make: impl FnMut() -> T) -> Result<Self> {
        const { assert!(align_of::<T>() <= ALIGNMENT && size_of::<T>() != 0) };
        let room = match len.checked_mul(size_of::<T>()).ok_or(ENOMEM)? {
            0 => NonNull::dangling(),
            // SAFETY: The size is not zero.
            size => NonNull::new(unsafe { sys::umn_alloc_pages(size, false) })
                .ok_or(ENOMEM)?
                .cast::<T>(),
        };
        for index in 0..len {
            // SAFETY: The new allocation has room for `len` values, and is aligned.
            unsafe { room.add(index).write(make()) };
        }
        // INVARIANT: Just made.
        Ok(Self(NonNull::slice_from_raw_parts(room, len), PhantomData))
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: By the invariants we own the values.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: By the invariants we own the values.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        // SAFETY: By the invariants we own the values and their memory, and neither is used again.
        unsafe {
            self.0.drop_in_place();
            sys::umn_free_pages(self.0.as_ptr().cast());
        }
    }
}

/// Whole pages from `vmalloc`, zeroed, and charged to the caller's cgroup. Dropping them may sleep.
///
/// # Invariants
///
/// The pointer is a live allocation from `umn_alloc_pages`.
pub(crate) struct ZeroedPages(NonNull<u8>);

// SAFETY: Any thread may free the allocation.
unsafe impl Send for ZeroedPages {}
// SAFETY: A shared reference gives only the address.
unsafe impl Sync for ZeroedPages {}

impl ZeroedPages {
    pub(crate) fn new(count: usize) -> Result<Self> {
        let size = count.checked_mul(PAGE_SIZE).ok_or(ENOMEM)?;
        // SAFETY: The size is not zero.
        let start = NonNull::new(unsafe { sys::umn_alloc_pages(size.max(1), true) });
        // INVARIANT: Just allocated.
        Ok(Self(start.ok_or(ENOMEM)?.cast()))
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.0
    }
}

impl Drop for ZeroedPages {
    fn drop(&mut self) {
        // SAFETY: By the invariant this is our allocation. A page that is still mapped or pinned
        // has a reference of its own, and outlives this.
        unsafe { sys::umn_free_pages(self.0.as_ptr().cast()) };
    }
}

/// On success every byte of `to` is initialised. It never stores an uninitialised byte.
pub(crate) fn copy_from_user(to: &mut [MaybeUninit<u8>], from: usize) -> Result {
    // SAFETY: `to` is valid for writes, and the kernel checks the user's address.
    Error::check(unsafe { sys::umn_copy_from_user(to.as_mut_ptr().cast(), from as u64, to.len()) })
}

pub(crate) fn copy_to_user(to: usize, from: &[u8]) -> Result {
    // SAFETY: `from` is valid for reads, and the kernel checks the user's address.
    Error::check(unsafe { sys::umn_copy_to_user(to as u64, from.as_ptr().cast(), from.len()) })
}
