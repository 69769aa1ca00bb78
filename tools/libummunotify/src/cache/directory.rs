// SPDX-License-Identifier: BSD-2-Clause

//! From an address to the slot that is likely to hold it, without a lock.
//!
//! A radix tree, like a page table. It takes 8 bytes for each 4 KiB of addresses that were ever
//! cached, and does not shrink.

use std::{
    ops::Range,
    ptr::{NonNull, null_mut},
    sync::{
        OnceLock,
        atomic::{AtomicPtr, Ordering},
    },
};

use super::pool::Slot;

/// No page is smaller, so no two entries share a granule.
const GRANULE_BITS: u32 = 12;
const LEVEL_BITS: u32 = 9;
const FANOUT: usize = 1 << LEVEL_BITS;

#[inline]
fn digit(address: usize, level: u32) -> usize {
    (address as u64 >> (GRANULE_BITS + level * LEVEL_BITS)) as usize % FANOUT
}

struct Node<T>([T; FANOUT]);

impl<T: Default> Default for Node<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| T::default()))
    }
}

type Branch<T> = Node<OnceLock<Box<T>>>;
type Leaf<T> = Node<AtomicPtr<Slot<T>>>;

impl<T: Default> Branch<T> {
    #[inline]
    fn child(&self, address: usize, level: u32) -> Option<&T> {
        self.0[digit(address, level)].get().map(|child| &**child)
    }

    fn grow(&self, address: usize, level: u32) -> &T {
        self.0[digit(address, level)].get_or_init(Box::default)
    }
}

type Root<T> = Branch<Branch<Branch<Leaf<T>>>>;

/// Four levels tell 48 bits apart. Addresses that differ only above those share a pointer, and then
/// one of them misses.
pub(super) struct Directory<T>(Root<T>);

impl<T> Directory<T> {
    pub(super) fn new() -> Self {
        Self(Node::default())
    }

    #[inline]
    pub(super) fn find(&self, address: usize) -> Option<NonNull<Slot<T>>> {
        let leaf = self
            .0
            .child(address, 3)?
            .child(address, 2)?
            .child(address, 1)?;
        NonNull::new(leaf.0[digit(address, 0)].load(Ordering::Acquire))
    }

    pub(super) fn set(&self, range: Range<usize>, slot: Option<NonNull<Slot<T>>>) {
        let slot = slot.map_or(null_mut(), NonNull::as_ptr);
        let mut address = range.start;
        while address < range.end {
            let leaf = self.0.grow(address, 3).grow(address, 2).grow(address, 1);
            let granules = (range.end - address) >> GRANULE_BITS;
            for pointer in leaf.0[digit(address, 0)..].iter().take(granules) {
                pointer.store(slot, Ordering::Release);
                address += 1 << GRANULE_BITS;
            }
        }
    }
}
