// SPDX-License-Identifier: GPL-2.0

//! Shared pages, as values: loom's atomics cannot be made from zeroed memory.

use std::{ops::Deref, ptr::NonNull};

use super::{Native, PAGE_SIZE, Word32, Word64, error::Result, interface::SharedPage};
use crate::protocol::{
    ring::{Consumer, Header, Record},
    words::Word,
};

pub(crate) trait Shareable {
    fn zero() -> Self;
}

impl Shareable for Word32 {
    fn zero() -> Self {
        Word::new(0)
    }
}

impl Shareable for Word64 {
    fn zero() -> Self {
        Word::new(0)
    }
}

macro_rules! shareable {
    ($name:ident { $($field:ident),* }) => {
        impl Shareable for $name<Native> {
            fn zero() -> Self {
                Self { $($field: Shareable::zero()),* }
            }
        }
    };
}

shareable!(Header { head, flags });
shareable!(Consumer {
    claim,
    tail,
    retired
});
shareable!(Record {
    event_type,
    flags,
    hint_start,
    hint_end,
    cookie
});

pub(crate) struct Shared<T>(Vec<T>);

impl<T: Shareable> Shared<T> {
    pub(crate) fn new(len: usize) -> Result<Self> {
        Ok(Self((0..len).map(|_| T::zero()).collect()))
    }

    pub(crate) fn pages_for(len: usize) -> usize {
        (len * size_of::<T>()).div_ceil(PAGE_SIZE).max(1)
    }

    pub(crate) fn first(&self) -> &T {
        &self.0[0]
    }

    /// Every page stands for all the values.
    pub(crate) fn page(&self, _: usize) -> Option<SharedPage<'_>> {
        // SAFETY: No page is mapped here, and only `view` uses the address.
        Some(unsafe { SharedPage::new(NonNull::from(&self.0[..]).cast()) })
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// What a process that mapped the page would see at `index`.
///
/// # Safety
///
/// The page is that of a `Shared<T>` with more values than `index`.
pub(crate) unsafe fn view<T>(page: Option<SharedPage<'_>>, index: usize) -> &T {
    // SAFETY: The caller vouches for it.
    unsafe { page.unwrap().start().cast::<T>().add(index).as_ref() }
}
