// SPDX-License-Identifier: BSD-2-Clause

//! Mapped memory, which lends out only atomics.

use std::{
    os::fd::BorrowedFd,
    ptr::{NonNull, null_mut},
    sync::atomic::{AtomicU32, AtomicU64},
};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use crate::error::{Error, Result};

/// An atomic integer, which any bytes are a value of.
pub(crate) trait Word: Sync {}
impl Word for AtomicU32 {}
impl Word for AtomicU64 {}

/// # Invariants
///
/// `size` bytes at `start`, and so at least a page, are mapped until this is dropped.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: Any thread may use and unmap the memory.
unsafe impl Send for Mapping {}
// SAFETY: The only references that it hands out are to atomics.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn of_device(
        fd: BorrowedFd,
        offset: u64,
        size: u64,
        rights: ProtFlags,
    ) -> Result<Self> {
        let size = size as usize;
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start = unsafe { mm::mmap(null_mut(), size, rights, MapFlags::SHARED, fd, offset) };
        Self::own(start, size)
    }

    /// Private memory, all zero, in small pages.
    pub(crate) fn private(size: usize) -> Result<Self> {
        Self::inaccessible(size)?.make_accessible()
    }

    /// Private memory, which a fork child finds zeroed.
    pub(crate) fn wiped_on_fork(size: usize) -> Result<Self> {
        let mapping = Self::inaccessible(size)?;
        // SAFETY: The memory is ours, and zero is a valid value for every word of it.
        unsafe { mm::madvise(mapping.start.as_ptr().cast(), size, Advice::LinuxWipeOnFork) }
            .map_err(Error::system("mark a page MADV_WIPEONFORK"))?;
        mapping.make_accessible()
    }

    /// The kernel would join accessible memory to a buffer of the program's that lies beside it.
    /// Advice would then split the two again, and a split invalidates up to a huge page on each
    /// side. So a private mapping stays inaccessible until advice has set it apart.
    fn inaccessible(size: usize) -> Result<Self> {
        let rights = ProtFlags::empty();
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, rights, MapFlags::PRIVATE) };
        Self::own(start, size)
    }

    fn make_accessible(self) -> Result<Self> {
        let start = self.start.as_ptr().cast();
        // Otherwise khugepaged fills in pages that were given back. A kernel without it refuses.
        // SAFETY: The memory is ours, and this advice changes none of it.
        let _ = unsafe { mm::madvise(start, self.size, Advice::LinuxNoHugepage) };
        // SAFETY: The memory is ours, and only gains rights.
        unsafe { mm::mprotect(start, self.size, MprotectFlags::READ | MprotectFlags::WRITE) }
            .map_err(Error::system("map memory"))?;
        Ok(self)
    }

    fn own(start: rustix::io::Result<*mut std::ffi::c_void>, size: usize) -> Result<Self> {
        start
            .and_then(|start| NonNull::new(start.cast()).ok_or(rustix::io::Errno::NOMEM))
            .map(|start| Self { start, size })
            .map_err(Error::system("map memory"))
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub(crate) fn first_word<W: Word>(&self) -> &W {
        // SAFETY: By the invariant a page is mapped here, and any bytes are a `W`.
        unsafe { self.start.cast().as_ref() }
    }

    /// The word at a byte offset. A word of a read-only mapping allows only relaxed loads.
    #[inline]
    pub(crate) fn word<W: Word>(&self, offset: usize) -> &W {
        assert!(offset < self.size && offset % size_of::<W>() == 0);
        // SAFETY: The word starts within the mapping and is aligned, so it ends within its last
        // page. Any bytes are a `W`.
        unsafe { self.start.add(offset).cast().as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The memory is ours, and no word of it is borrowed.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.size) };
    }
}
