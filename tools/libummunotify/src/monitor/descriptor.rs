// SPDX-License-Identifier: BSD-2-Clause

//! A descriptor that the program may close behind our back, as daemons and launchers do.
//!
//! Its number may then be reused, so it is checked before each use. No check can cover a program
//! that closes it while another thread is inside the library.

use std::{
    mem::ManuallyDrop,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use rustix::fs::{Stat, fstat};

use crate::error::{Error, Result};

/// The newest descriptors that this library opened: a number, and below it a serial. All files of
/// the device have one inode, so this is what tells them apart.
static CLAIMS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];
static SERIAL: AtomicU32 = AtomicU32::new(1);

pub(super) struct Descriptor {
    fd: ManuallyDrop<OwnedFd>,
    opened: Stat,
    claim: u64,
    lost: AtomicBool,
}

impl Descriptor {
    pub(super) fn new(fd: OwnedFd) -> Result<Self> {
        let this = Self {
            opened: fstat(&fd).map_err(Error::system("examine a descriptor"))?,
            claim: ((fd.as_raw_fd() as u64) << 32) | u64::from(SERIAL.fetch_add(1, Relaxed)),
            fd: ManuallyDrop::new(fd),
            lost: AtomicBool::new(false),
        };
        this.newest_claim().store(this.claim, Relaxed);
        Ok(this)
    }

    #[inline]
    fn newest_claim(&self) -> &'static AtomicU64 {
        &CLAIMS[self.fd.as_raw_fd() as usize % CLAIMS.len()]
    }

    /// The descriptor, unless its number has become another file's or nobody's.
    pub(super) fn checked(&self) -> Result<BorrowedFd<'_>> {
        let inode = |stat: &Stat| (stat.st_dev, stat.st_ino);
        let same = || fstat(self.unchecked()).is_ok_and(|now| inode(&now) == inode(&self.opened));
        if self.is_known_lost() || !same() {
            return Err(self.lose());
        }
        Ok(self.unchecked())
    }

    /// The part of the check that needs no system call.
    #[inline]
    pub(super) fn is_known_lost(&self) -> bool {
        let newest = self.newest_claim().load(Relaxed);
        self.is_lost() || (newest != self.claim && newest >> 32 == self.claim >> 32)
    }

    #[inline]
    pub(super) fn unchecked(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    /// Whether a check has failed.
    #[inline]
    pub(super) fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// Gives the number up for good.
    pub(super) fn lose(&self) -> Error {
        self.lost.store(true, Relaxed);
        Error::Closed
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.checked().is_ok() {
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.fd) };
        }
    }
}
