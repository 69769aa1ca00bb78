// SPDX-License-Identifier: BSD-2-Clause

//! Our own heap, which exists only while something is allocated.
//!
//! A stack's hooks call us with the lock of the program's allocator held. Our system calls are made
//! directly, so that those hooks do not see them.

use std::{
    alloc::{GlobalAlloc, Layout},
    mem::MaybeUninit,
    ptr::null_mut,
};

use dlmalloc::{Allocator, Dlmalloc};
use rustix::{
    mm::{MapFlags, ProtFlags, mmap_anonymous, munmap},
    param::page_size,
};

use super::lock::{Lock, PerProcess};

/// # Invariants
///
/// `arena` is initialised unless `allocations` is 0.
struct State {
    allocations: usize,
    arena: MaybeUninit<Dlmalloc<Pages>>,
}

// SAFETY: Zeroes keep the invariant. A fork child frees nothing of its parent's, since all that
// points into the heap is a `PerProcess` too.
static STATE: PerProcess<Lock<State>> = unsafe { PerProcess::new() };

#[cfg_attr(not(test), global_allocator)]
#[cfg_attr(test, expect(dead_code))]
static HEAP: Heap = Heap;

/// Whether a signal handler has interrupted an allocation on this thread. It may then make none.
#[inline]
pub(crate) fn is_interrupted() -> bool {
    STATE.for_reading().is_held_here()
}

struct Heap;

// SAFETY: dlmalloc meets the layout, and its arena goes only when nothing is allocated.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(mut state) = STATE.for_writing().lock(None) else {
            return null_mut();
        };
        if state.allocations == 0 {
            state.arena.write(Dlmalloc::new_with_allocator(Pages));
        }
        state.allocations += 1;
        // SAFETY: The arena is initialised.
        unsafe {
            state
                .arena
                .assume_init_mut()
                .malloc(layout.size(), layout.align())
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(mut state) = STATE
            .for_writing()
            .lock(None)
            .filter(|it| it.allocations > 0)
        else {
            return;
        };
        state.allocations -= 1;
        // SAFETY: The arena made the block, and is not used again once it has none.
        unsafe {
            state
                .arena
                .assume_init_mut()
                .free(block, layout.size(), layout.align());
            if state.allocations == 0 {
                state.arena.assume_init_read().destroy();
            }
        }
    }
}

struct Pages;

// SAFETY: It gives out fresh mappings, and takes back what dlmalloc has done with.
unsafe impl Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start = unsafe { mmap_anonymous(null_mut(), size, rights, MapFlags::PRIVATE) };
        start.map_or((null_mut(), 0, 0), |start| (start.cast(), size, 0))
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, size: usize, kept: usize) -> bool {
        self.free(start.wrapping_add(kept), size - kept)
    }

    fn free(&self, start: *mut u8, size: usize) -> bool {
        // SAFETY: `alloc` mapped this, and dlmalloc has done with it.
        unsafe { munmap(start.cast(), size) }.is_ok()
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        page_size()
    }
}
