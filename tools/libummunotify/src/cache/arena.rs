// SPDX-License-Identifier: BSD-2-Clause

//! Memory that can be given back while other threads may still be reading it.
//!
//! A cell's address stays mapped, and holds a `T`, for as long as its arena lives. When a whole
//! page of cells is free, the kernel gets the page back, and a late reader finds zeroes there.

use std::{collections::BTreeMap, ptr::NonNull};

use rustix::{
    mm::{Advice, madvise},
    param::page_size,
};

use crate::mapping::Mapping;

const BLOCKS_PER_MAPPING: usize = 16;
/// So many blocks may stay in memory although they are empty, so that one entry that comes and goes
/// costs no system call.
const SPARE_BLOCKS: usize = 8;

/// # Safety
///
/// Zero bytes are a value of the type, the same as its default. While a cell is free, its users
/// touch only its atomics.
pub(super) unsafe trait Zeroable: Default {}

/// It deals in blocks: a page, or as many pages as one `T` needs.
pub(super) struct Arena<T> {
    mappings: Vec<Mapping>,
    /// The free cells of each block that has some and is in memory.
    open: BTreeMap<usize, Vec<NonNull<T>>>,
    /// Blocks that have never been used, or that the kernel has got back.
    blank: Vec<NonNull<T>>,
}

// SAFETY: It owns the memory that its pointers point into.
unsafe impl<T: Send> Send for Arena<T> {}

impl<T: Zeroable> Arena<T> {
    pub(super) fn new() -> Self {
        assert!(align_of::<T>() <= page_size());
        Self {
            mappings: Vec::new(),
            open: BTreeMap::new(),
            blank: Vec::new(),
        }
    }

    /// A cell that is zero, or is as it was given back. `None` if no memory can be mapped.
    pub(super) fn take(&mut self) -> Option<NonNull<T>> {
        if self.open.is_empty() {
            if self.blank.is_empty() {
                let size = BLOCKS_PER_MAPPING * Self::block_size();
                let mapping = Mapping::private(size).ok()?;
                self.blank.extend(Self::blocks(&mapping));
                self.mappings.push(mapping);
            }
            let block = self.blank.pop()?;
            let cells = Self::cells(block).collect();
            self.open.insert(block.addr().get(), cells);
        }
        let mut block = self.open.first_entry()?;
        let cell = block.get_mut().pop();
        if block.get().is_empty() {
            block.remove();
        }
        cell
    }

    /// # Safety
    ///
    /// `cell` came from [`Self::take`] of this arena, and is given back once.
    pub(super) unsafe fn give(&mut self, cell: NonNull<T>) {
        let offset = cell.addr().get() % page_size();
        // SAFETY: A cell starts in the first page of its block.
        let block = unsafe { cell.byte_sub(offset) };
        let free = self.open.entry(block.addr().get()).or_default();
        free.push(cell);
        if free.len() == Self::cells(block).len() && self.open.len() > SPARE_BLOCKS {
            self.open.remove(&block.addr().get());
            self.blank.push(block);
            let (start, size) = (block.as_ptr().cast(), Self::block_size());
            // It fails on locked memory, which then stays as it is.
            // SAFETY: Every cell of the block is free, so `Zeroable` lets it turn to zeroes.
            let _ = unsafe { madvise(start, size, Advice::LinuxDontNeed) };
        }
    }

    /// Every cell, free or not.
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        let blocks = self.mappings.iter().flat_map(Self::blocks);
        let cells = blocks.flat_map(Self::cells);
        // SAFETY: The arena keeps the cell mapped, and it holds a `T`, if only one of zeroes.
        cells.map(|cell| unsafe { cell.as_ref() })
    }

    fn block_size() -> usize {
        size_of::<T>().next_multiple_of(page_size())
    }

    fn blocks(mapping: &Mapping) -> impl Iterator<Item = NonNull<T>> + use<T> {
        let start = mapping.start().cast::<T>();
        // SAFETY: Each of the arena's mappings is so many blocks long.
        let block = move |index| unsafe { start.byte_add(index * Self::block_size()) };
        (0..BLOCKS_PER_MAPPING).map(block)
    }

    fn cells(block: NonNull<T>) -> impl ExactSizeIterator<Item = NonNull<T>> {
        // SAFETY: So many cells fit in a block.
        (0..Self::block_size() / size_of::<T>()).map(move |index| unsafe { block.add(index) })
    }
}
