// SPDX-License-Identifier: BSD-2-Clause

//! What the module has counted, for all users.

use super::{calls::ioctl, watcher::Monitor};
use crate::{error::Result, uapi::*};

/// What has happened since the module was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Watches made.
    pub watches: u64,
    /// Invalidations because memory was unmapped.
    pub unmapped: u64,
    /// Invalidations because page table entries were cleared.
    pub cleared: u64,
    /// Invalidations because pages moved to a device.
    pub device: u64,
    /// Invalidations because protection changed.
    pub protection: u64,
    /// Invalidations because an address space ended.
    pub gone: u64,
    /// Invalidations with any other cause.
    pub other: u64,
    /// Seals made.
    pub seals: u64,
    /// Rechecks that found the same pages.
    pub kept: u64,
    /// Rechecks that did not.
    pub changed: u64,
    /// Calls refused for `max_user_watches`.
    pub refused_watches: u64,
    /// Calls refused for `max_user_files`.
    pub refused_files: u64,
    /// Calls refused for `max_user_pages`.
    pub refused_pages: u64,
}

impl Monitor {
    /// Asks the module for its counts.
    pub fn counts(&self) -> Result<Counts> {
        let mut counts = ummunotify_counts {
            size: size_of::<ummunotify_counts>() as u32,
            ..Default::default()
        };
        let (fd, action) = (self.device().fd()?, "read the module's counts");
        // SAFETY: This is the argument that the command takes.
        unsafe { ioctl(fd, UMMUNOTIFY_COUNTS, &mut counts, action) }?;
        Ok(Counts {
            watches: counts.watches,
            unmapped: counts.unmapped,
            cleared: counts.cleared,
            device: counts.device,
            protection: counts.protection,
            gone: counts.gone,
            other: counts.other,
            seals: counts.seals,
            kept: counts.kept,
            changed: counts.changed,
            refused_watches: counts.refused_watches,
            refused_files: counts.refused_files,
            refused_pages: counts.refused_pages,
        })
    }
}
