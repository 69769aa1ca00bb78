// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel and userspace use at the same time.

use core::{marker::PhantomData, ops::Deref, slice};

use super::{
    backend::{Native, Word64, ZeroedPages, PAGE_SIZE},
    error::Result,
    interface::SharedPage,
};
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
unsafe impl Shareable for Header<Native> {}
// SAFETY: All its fields are atomic integers.
unsafe impl Shareable for Consumer<Native> {}
// SAFETY: All its fields are atomic integers.
unsafe impl Shareable for Record<Native> {}

/// An array of `T` on zeroed pages of its own, charged to the allocating cgroup.
///
/// # Invariants
///
/// `pages` holds `pages_for(len)` pages, which the kernel accesses only as values of `T`.
pub(crate) struct Shared<T: Shareable> {
    pages: ZeroedPages,
    len: usize,
    _values: PhantomData<T>,
}

impl<T: Shareable> Shared<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        const { assert!(size_of::<T>() <= PAGE_SIZE) };
        // INVARIANT: Allocated here, and private.
        Ok(Self {
            pages: ZeroedPages::new(Self::pages_for(len))?,
            len,
            _values: PhantomData,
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
        // SAFETY: By the invariants there is a page. `new` checked that a `T` fits in it, and
        // `Shareable` says that any bytes are a `T`.
        unsafe { self.pages.start().cast().as_ref() }
    }

    pub(crate) fn page(&self, index: usize) -> Option<SharedPage<'_>> {
        (index < Self::pages_for(self.len)).then(|| {
            // SAFETY: By the invariants the page is inside the allocation, which outlives the
            // borrow of `self`, and `Shareable` says that it is only accessed atomically.
            unsafe { SharedPage::new(self.pages.start().add(index * PAGE_SIZE)) }
        })
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: By the invariants there is room for `len` values. `Shareable` says that they
        // are valid whatever userspace stores in them.
        unsafe { slice::from_raw_parts(self.pages.start().cast().as_ptr(), self.len) }
    }
}
