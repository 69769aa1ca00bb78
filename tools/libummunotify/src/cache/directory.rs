// SPDX-License-Identifier: BSD-2-Clause

//! From an address to the slot that is likely to hold it, without a lock.
//!
//! Ranges are filed in layers, by a key. Each layer is a radix tree, like a page table with huge
//! pages: a cell whose addresses all have the same answer holds that answer, and has no node below
//! it. So nodes exist only where a range begins or ends, however long it is, and go when it goes.
//!
//! A node is reused, but stays a node. A reader that is overtaken can therefore get no slot or the
//! wrong one, but nothing that is not a slot. It must check what it gets.

use std::{
    marker::PhantomData,
    ops::Range,
    ptr::{NonNull, null_mut},
};

use super::{
    arena::{Arena, Zeroable},
    pool::Slot,
};
use crate::sync::{
    Mutex,
    atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
    lock,
};

/// The trees count in granules. Every size of page is a multiple of one.
const GRANULE_BITS: u32 = 12;
const LEVEL_BITS: u32 = 6;
const FANOUT: usize = 1 << LEVEL_BITS;
/// Enough for 48 bits of address, which is all that Linux gives unless it is asked for more.
const LOW_LEVELS: u32 = 6;
const LOW_GRANULES: u64 = 1 << (LOW_LEVELS * LEVEL_BITS);
/// Enough for any address, with any tag.
const HIGH_LEVELS: u32 = 9;
/// One for each combination of libibverbs' rights, with and without relaxed ordering.
const LAYERS: usize = 64;
const NO_KEY: u64 = u64::MAX;

/// Null, a slot, or a node with [`NODE`] added.
type Cell = AtomicPtr<()>;
const NODE: usize = 1;

struct Node([Cell; FANOUT]);

impl Default for Node {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Cell::new(null_mut())))
    }
}

// SAFETY: It is all atomic pointers, and zero is null.
unsafe impl Zeroable for Node {}

/// # Safety
///
/// `content` was in a cell of a directory that outlives `'a`.
#[inline]
unsafe fn as_node<'a>(content: *mut ()) -> Option<&'a Node> {
    // SAFETY: The directory's arena keeps every node that it has ever had.
    (content.addr() & NODE != 0).then(|| unsafe { &*content.byte_sub(NODE).cast() })
}

pub(super) struct Tree<T> {
    low: Cell,
    high: Cell,
    slots: PhantomData<AtomicPtr<Slot<T>>>,
}

impl<T> Tree<T> {
    fn new() -> Self {
        Self {
            low: Cell::new(null_mut()),
            high: Cell::new(null_mut()),
            slots: PhantomData,
        }
    }

    /// Returns some slot that was once given to [`Directory::set`], and the right one unless the
    /// directory is being changed.
    #[inline]
    pub(super) fn find(&self, address: usize) -> Option<NonNull<Slot<T>>> {
        let granule = address as u64 >> GRANULE_BITS;
        match granule {
            ..LOW_GRANULES => self.walk::<LOW_LEVELS>(&self.low, granule),
            _ => self.find_high(granule),
        }
    }

    #[cold]
    fn find_high(&self, granule: u64) -> Option<NonNull<Slot<T>>> {
        self.walk::<HIGH_LEVELS>(&self.high, granule)
    }

    #[inline]
    fn walk<const LEVELS: u32>(&self, root: &Cell, granule: u64) -> Option<NonNull<Slot<T>>> {
        let mut content = root.load(Acquire);
        for level in (0..LEVELS).rev() {
            // SAFETY: The content is from a cell of the directory that `self` is in.
            let Some(node) = (unsafe { as_node(content) }) else {
                return NonNull::new(content.cast());
            };
            content = node.0[(granule >> (level * LEVEL_BITS)) as usize % FANOUT].load(Acquire);
        }
        // The last node may have been reused higher up in a tree.
        NonNull::new(content.cast()).filter(|_| content.addr() & NODE == 0)
    }
}

pub(super) struct Directory<T> {
    latest: Tree<T>,
    /// Each layer's key and tree. Those that have keys come first, and keep them.
    layers: [(AtomicU64, Tree<T>); LAYERS],
    /// Its lock is also the writer's.
    nodes: Mutex<Arena<Node>>,
}

impl<T> Directory<T> {
    pub(super) fn new() -> Self {
        Self {
            latest: Tree::new(),
            layers: std::array::from_fn(|_| (AtomicU64::new(NO_KEY), Tree::new())),
            nodes: Mutex::new(Arena::new()),
        }
    }

    /// For each address, the answer that was set last, in any layer. Unless ranges of different
    /// layers overlap, this one tree is therefore as good as them all.
    #[inline]
    pub(super) fn latest(&self) -> &Tree<T> {
        &self.latest
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = (u32, &Tree<T>)> {
        let layers = self.layers.iter();
        layers.map_while(|(key, tree)| Some((key.load(Relaxed).try_into().ok()?, tree)))
    }

    /// Makes sure that `key` has a layer. Returns false if they are all taken.
    pub(super) fn add_layer(&self, key: u32) -> bool {
        let _writer = lock(&self.nodes);
        self.layers.iter().any(|(found, _)| {
            if found.load(Relaxed) == NO_KEY {
                found.store(key.into(), Relaxed);
            }
            found.load(Relaxed) == key.into()
        })
    }

    /// Gives the answer for whole pages, if `key` has a layer.
    pub(super) fn set(&self, key: u32, range: Range<usize>, slot: Option<NonNull<Slot<T>>>) {
        let Some((_, layer)) = self.layers().find(|(found, _)| *found == key) else {
            return;
        };
        let [start, end] = [range.start, range.end].map(|address| address as u64 >> GRANULE_BITS);
        let mut writer = Writer {
            nodes: &mut lock(&self.nodes),
            answer: slot.map_or(null_mut(), |slot| slot.as_ptr().cast()),
        };
        for tree in [layer, &self.latest] {
            writer.assign(&tree.low, LOW_LEVELS, start..end.min(LOW_GRANULES));
            writer.assign(&tree.high, HIGH_LEVELS, start.max(LOW_GRANULES)..end);
        }
    }
}

/// Writes one answer. The cells that it is given are of the directory that `nodes` is locked in.
struct Writer<'a> {
    nodes: &'a mut Arena<Node>,
    answer: *mut (),
}

impl<'a> Writer<'a> {
    /// `cell` has room for `levels` of nodes below it, and `granules` count from its first.
    fn assign(&mut self, cell: &Cell, levels: u32, granules: Range<u64>) {
        if granules.is_empty() || cell.load(Relaxed) == self.answer {
            return;
        }
        if granules == (0..1 << (levels * LEVEL_BITS)) {
            return self.replace(cell, self.answer);
        }
        let Some(node) = self.split(cell) else {
            // With no memory for a node, these addresses miss.
            return self.replace(cell, null_mut());
        };
        if levels == 1 {
            // Most writes are to these cells, which have no node below them to split or free.
            for below in &node.0[granules.start as usize..granules.end as usize] {
                // Pairs with the loads in `walk`, so that a reader finds the slot filled.
                below.store(self.answer, Release);
            }
        } else {
            let width = 1 << ((levels - 1) * LEVEL_BITS);
            for digit in granules.start / width..granules.end.div_ceil(width) {
                let first = digit * width;
                let part = granules.start.saturating_sub(first)..width.min(granules.end - first);
                self.assign(&node.0[digit as usize], levels - 1, part);
            }
        }
        if node.0.iter().all(|cell| cell.load(Relaxed) == self.answer) {
            self.replace(cell, self.answer);
        }
    }

    /// The node below `cell`. If there is none, it makes one that gives the same answers.
    fn split(&mut self, cell: &Cell) -> Option<&'a Node> {
        let mut content = cell.load(Relaxed);
        if content.addr() & NODE == 0 {
            let node = self.nodes.take()?;
            // SAFETY: The arena keeps the node.
            for below in unsafe { &node.as_ref().0 } {
                below.store(content, Relaxed);
            }
            content = node.as_ptr().wrapping_byte_add(NODE).cast();
            // Pairs with the loads in `walk`, so that a reader finds the node filled.
            cell.store(content, Release);
        }
        // SAFETY: The content is in a cell of this directory.
        unsafe { as_node(content) }
    }

    fn replace(&mut self, cell: &Cell, content: *mut ()) {
        let old = cell.load(Relaxed);
        // Pairs with the loads in `walk`, so that a reader finds the slot filled.
        cell.store(content, Release);
        self.free(old);
    }

    fn free(&mut self, content: *mut ()) {
        // SAFETY: The content was in a cell of this directory.
        if let Some(node) = unsafe { as_node(content) } {
            node.0.iter().for_each(|cell| self.free(cell.load(Relaxed)));
            // SAFETY: `split` took this pointer from the arena, and linked it from one cell only,
            // which is no longer in any tree or no longer holds it.
            unsafe {
                self.nodes
                    .give(NonNull::new_unchecked(content.byte_sub(NODE).cast()))
            };
        }
    }
}
