// SPDX-License-Identifier: GPL-2.0

//! Facts about the machine and the current task.

use super::sys;
use crate::os::interface::{Lookup, PageId, SpaceId};

/// Keeps an address space's identity, but not its pages.
///
/// # Invariants
///
/// This owns a reference from `umn_space_grab`.
pub(crate) struct AddressSpace(SpaceId);

impl AddressSpace {
    pub(crate) fn current() -> Option<Self> {
        let space = current_address_space()?;
        // SAFETY: It is the caller's, so it is live.
        unsafe { sys::umn_space_grab(space.key()) };
        // INVARIANT: Just grabbed.
        Some(Self(space))
    }

    pub(crate) fn id(&self) -> SpaceId {
        self.0
    }

    /// Whether it still has users.
    pub(crate) fn is_alive(&self) -> bool {
        // SAFETY: By the invariant we hold it.
        unsafe { sys::umn_space_is_alive(self.0.key()) }
    }
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        // SAFETY: By the invariant the reference is ours.
        unsafe { sys::umn_space_drop(self.0.key()) };
    }
}

/// A kernel thread has none, even while it borrows one.
pub(crate) fn current_address_space() -> Option<SpaceId> {
    // SAFETY: It only reads the current task.
    let space = unsafe { sys::umn_current_space() };
    (space != 0).then_some(SpaceId(space as usize))
}

/// Strips the tag from an address of the current task.
pub(crate) fn untagged(address: u64) -> u64 {
    // SAFETY: It only computes.
    unsafe { sys::umn_untagged(address) }
}

/// Names the pages from `start` on, and returns how many it could. It keeps no reference to them.
pub(crate) fn identify_pages(start: u64, ids: &mut [PageId], lookup: Lookup) -> usize {
    let Ok(count) = i32::try_from(ids.len()) else {
        return 0;
    };
    let ids = ids.as_mut_ptr().cast();
    // SAFETY: `ids` has room for `count` words, and any word is a valid `PageId`.
    unsafe { sys::umn_identify_pages(start, ids, count, lookup.write, lookup.may_fault) }
}

/// The number of pages of RAM.
pub(crate) fn total_ram_pages() -> u64 {
    // SAFETY: It has no requirement.
    unsafe { sys::umn_total_ram_pages() }
}

/// Whether the current task is being killed.
pub(crate) fn fatal_signal_pending() -> bool {
    // SAFETY: It only reads the current task.
    unsafe { sys::umn_fatal_signal_pending() }
}

/// Lets other tasks run, if any should. May sleep.
pub(crate) fn yield_cpu() {
    // SAFETY: It has no requirement but that the caller may sleep.
    unsafe { sys::umn_yield_cpu() };
}
