// SPDX-License-Identifier: BSD-2-Clause

//! These tests need the device, and so run in the guest.

use std::{ops::Range, ptr::null_mut};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub const PAGE: usize = 4096;

/// Addresses to watch. They are never touched, so nothing but `discard` hits them.
pub struct Arena(Range<usize>);

impl Arena {
    pub fn new(pages: usize) -> Self {
        let size = pages * PAGE;
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start =
            unsafe { mm::mmap_anonymous(null_mut(), size, ProtFlags::READ, MapFlags::SHARED) };
        let start = start.unwrap() as usize;
        Self(start..start + size)
    }

    pub fn pages(&self, pages: Range<usize>) -> Range<usize> {
        self.0.start + pages.start * PAGE..self.0.start + pages.end * PAGE
    }

    pub fn discard(&self, pages: Range<usize>) {
        let range = self.pages(pages);
        assert!(range.end <= self.0.end);
        // SAFETY: The pages are ours, and hold nothing.
        unsafe { mm::madvise(range.start as _, range.len(), Advice::LinuxDontNeed) }.unwrap();
    }
}
