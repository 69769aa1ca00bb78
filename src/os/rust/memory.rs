// SPDX-License-Identifier: GPL-2.0

//! Allocations, and copies to and from userspace.

use core::{
    alloc::Layout,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use kernel::{
    alloc::{allocator::Vmalloc, flags::*, Allocator, Flags, KBox, NumaNode, VVec},
    page::PAGE_SIZE,
    uaccess::{UserPtr, UserSlice},
};

use crate::os::{
    error::{Result, ENOMEM},
    interface::Payer,
};

fn flags(payer: Payer) -> Flags {
    match payer {
        Payer::Cgroup => GFP_KERNEL_ACCOUNT,
        Payer::Kernel => GFP_KERNEL,
    }
}

pub(crate) type Boxed<T> = KBox<T>;

#[inline]
pub(crate) fn boxed<T>(value: T, payer: Payer) -> Result<Boxed<T>> {
    Ok(KBox::new(value, flags(payer))?)
}

/// A value with several owners.
pub(crate) struct Arc<T>(kernel::sync::Arc<T>);

impl<T> Arc<T> {
    pub(crate) fn new(value: T, payer: Payer) -> Result<Self> {
        Ok(Self(kernel::sync::Arc::new(value, flags(payer))?))
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A slice on whole pages, charged to the caller's cgroup. Dropping it may sleep.
// `kvmalloc` would round a large one up to a power of two, which is more than its quota paid for.
pub(crate) struct Array<T>(VVec<T>);

impl<T> Array<T> {
    pub(crate) fn new(len: usize, mut make: impl FnMut() -> T) -> Result<Self> {
        let mut values = VVec::with_capacity(len, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        for _ in 0..len {
            values.push_within_capacity(make()).map_err(|_| ENOMEM)?;
        }
        Ok(Self(values))
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// Whole pages from `vmalloc`, zeroed, and charged to the caller's cgroup. Dropping them may sleep.
///
/// # Invariants
///
/// `start` is a live `Vmalloc` allocation of `layout`.
pub(crate) struct ZeroedPages {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: Any thread may free the allocation.
unsafe impl Send for ZeroedPages {}
// SAFETY: A shared reference gives only the address.
unsafe impl Sync for ZeroedPages {}

impl ZeroedPages {
    pub(crate) fn new(count: usize) -> Result<Self> {
        let size = count.checked_mul(PAGE_SIZE).ok_or(ENOMEM)?;
        let layout = Layout::from_size_align(size, PAGE_SIZE).map_err(|_| ENOMEM)?;
        let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
        let start = Vmalloc::alloc(layout, flags, NumaNode::NO_NODE)?.cast();
        // INVARIANT: Just allocated.
        Ok(Self { start, layout })
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for ZeroedPages {
    fn drop(&mut self) {
        // SAFETY: By the invariants this is our allocation. A page that is still mapped or pinned
        // has a reference of its own, and outlives this.
        unsafe { Vmalloc::free(self.start, self.layout) };
    }
}

/// On success every byte of `to` is initialised. It never stores an uninitialised byte.
pub(crate) fn copy_from_user(to: &mut [MaybeUninit<u8>], from: usize) -> Result {
    let from = UserSlice::new(UserPtr::from_addr(from), to.len());
    Ok(from.reader().read_raw(to)?)
}

pub(crate) fn copy_to_user(to: usize, from: &[u8]) -> Result {
    let to = UserSlice::new(UserPtr::from_addr(to), from.len());
    Ok(to.writer().write_slice(from)?)
}
