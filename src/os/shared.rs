// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel and userspace use at the same time.

use core::{alloc::Layout, ops::Deref, ptr::NonNull, slice};

use kernel::{
    alloc::{allocator::Vmalloc, Allocator, NumaNode},
    page::{BorrowedPage, PAGE_SIZE},
    prelude::*,
};

use super::words::Word64;
use crate::protocol::ring::{Consumer, Header, Record};

/// A type that can live in a user mapping.
///
/// # Safety
///
/// Every bit pattern is a valid value, and all access through a shared reference is atomic.
pub(crate) unsafe trait Shareable: Send + Sync {}

// SAFETY: An atomic integer.
unsafe impl Shareable for Word64 {}
// SAFETY: All its fields are atomic integers.
unsafe impl Shareable for Header {}
// SAFETY: All its fields are atomic integers.
unsafe impl Shareable for Consumer {}
// SAFETY: All its fields are atomic integers.
unsafe impl Shareable for Record {}

/// An array of `T` on zeroed pages of its own, charged to the allocating cgroup.
///
/// # Invariants
///
/// `start` is a live `Vmalloc` allocation of `layout`, which is at least one whole page and has
/// room for `len` values.
pub(crate) struct Shared<T: Shareable> {
    start: NonNull<T>,
    len: usize,
    layout: Layout,
}

// SAFETY: It owns values that are `Send`, and any thread may free the allocation.
unsafe impl<T: Shareable> Send for Shared<T> {}
// SAFETY: It hands out only shared references to values that are `Sync`.
unsafe impl<T: Shareable> Sync for Shared<T> {}

impl<T: Shareable> Shared<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let size = Self::pages_for(len).checked_mul(PAGE_SIZE).ok_or(ENOMEM)?;
        let layout = Layout::from_size_align(size, PAGE_SIZE).map_err(|_| ENOMEM)?;
        let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
        let start = Vmalloc::alloc(layout, flags, NumaNode::NO_NODE)?;
        // INVARIANT: Just allocated, with the size that `pages_for` gave.
        Ok(Self {
            start: start.cast(),
            len,
            layout,
        })
    }

    /// The number of pages that `new(len)` takes.
    pub(crate) fn pages_for(len: usize) -> usize {
        len.saturating_mul(size_of::<T>())
            .div_ceil(PAGE_SIZE)
            .max(1)
    }

    /// The value at the start of the first page.
    pub(crate) fn first(&self) -> &T {
        const { assert!(size_of::<T>() <= PAGE_SIZE) };
        // SAFETY: By the invariants there is a page, which holds a `T` whatever its bytes are.
        unsafe { self.start.as_ref() }
    }

    pub(crate) fn page(&self, index: usize) -> Option<BorrowedPage<'_>> {
        (index < self.layout.size() / PAGE_SIZE).then(|| {
            // SAFETY: The offset is inside the allocation, which outlives the borrow of `self`.
            unsafe { Vmalloc::to_page(self.start.cast::<u8>().add(index * PAGE_SIZE)) }
        })
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: By the invariants there is room for `len` values. `Shareable` says that they
        // are valid whatever userspace stores in them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Shareable> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariants this is our allocation. A page that is still mapped or pinned
        // has a reference of its own, and outlives this.
        unsafe { Vmalloc::free(self.start.cast(), self.layout) };
    }
}
