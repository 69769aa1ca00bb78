// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the library's arena, because loom's atomics cannot be made of zeroed pages. It
//! reuses each cell as soon as it can, which is the hardest case for a late reader.

use std::ptr::NonNull;

/// # Safety
///
/// This arena asks nothing of it.
pub(crate) unsafe trait Zeroable: Default {}

pub(crate) struct Arena<T> {
    all: Vec<NonNull<T>>,
    free: Vec<NonNull<T>>,
}

impl<T: Zeroable> Arena<T> {
    pub(crate) fn new() -> Self {
        Self {
            all: Vec::new(),
            free: Vec::new(),
        }
    }

    pub(crate) fn take(&mut self) -> Option<NonNull<T>> {
        self.free.pop().or_else(|| {
            self.all.push(Box::leak(Box::<T>::default()).into());
            self.all.last().copied()
        })
    }

    pub(crate) unsafe fn give(&mut self, cell: NonNull<T>) {
        assert!(self.all.contains(&cell) && !self.free.contains(&cell));
        self.free.push(cell);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: The cells last as long as the arena.
        self.all.iter().map(|cell| unsafe { cell.as_ref() })
    }
}

impl<T> Drop for Arena<T> {
    fn drop(&mut self) {
        for cell in self.all.drain(..) {
            // SAFETY: `take` made this box.
            drop(unsafe { Box::from_raw(cell.as_ptr()) });
        }
    }
}
