// SPDX-License-Identifier: BSD-2-Clause

//! Mapped memory that is read and written only through atomics.

use std::{
    os::fd::BorrowedFd,
    ptr::{NonNull, null_mut},
    sync::atomic::{AtomicU32, AtomicU64},
};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::{Error, Result};

/// An atomic integer, which any bytes are a value of.
pub(crate) trait Word: Sync {}
impl Word for AtomicU32 {}
impl Word for AtomicU64 {}

pub(crate) struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: Any thread may use and unmap the memory.
unsafe impl Send for Mapping {}
// SAFETY: It hands out only atomics.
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

    /// Private memory, which a fork child finds zeroed.
    pub(crate) fn wiped_on_fork(size: usize) -> Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, rights, MapFlags::PRIVATE) };
        let mapping = Self::own(start, size)?;
        // SAFETY: The memory is ours, and zero is a valid value for every word of it.
        unsafe { mm::madvise(mapping.start.as_ptr().cast(), size, Advice::LinuxWipeOnFork) }
            .map_err(Error::system("mark a page MADV_WIPEONFORK"))?;
        Ok(mapping)
    }

    fn own(start: rustix::io::Result<*mut std::ffi::c_void>, size: usize) -> Result<Self> {
        start
            .and_then(|start| NonNull::new(start.cast()).ok_or(rustix::io::Errno::NOMEM))
            .map(|start| Self { start, size })
            .map_err(Error::system("map memory"))
    }

    /// The word at a byte offset. A word of a read-only mapping allows only relaxed loads.
    #[inline]
    pub(crate) fn word<W: Word>(&self, offset: usize) -> &W {
        assert!(offset < self.size && offset % size_of::<W>() == 0);
        // SAFETY: The word is aligned, so it lies within the mapping's pages.
        unsafe { self.start.add(offset).cast().as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The memory is ours, and no word of it is borrowed.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.size) };
    }
}
