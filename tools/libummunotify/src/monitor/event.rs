// SPDX-License-Identifier: BSD-2-Clause

use std::{fmt, ops::Range};

use crate::uapi::*;

bitflags::bitflags! {
    /// Why a watch was invalidated. An event that merges invalidations can have several.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Causes: u32 {
        /// The range was unmapped, moved or mapped over.
        const UNMAPPED = UMMUNOTIFY_CAUSE_UNMAPPED;
        /// Its page table entries were cleared. The pages may be the same as before.
        const CLEARED = UMMUNOTIFY_CAUSE_CLEARED;
        /// Its pages moved to a device.
        const DEVICE = UMMUNOTIFY_CAUSE_DEVICE;
        /// Anything else, including causes that a later module adds.
        const OTHER = UMMUNOTIFY_CAUSE_OTHER;
    }
}

impl fmt::Display for Causes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name).collect();
        formatter.write_str(&names.join("+").to_lowercase())
    }
}

/// One or more invalidations of a watch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The [`Watch::id`](crate::Watch::id) of the watch, which may have been dropped since.
    pub id: u64,
    /// The smallest range that covers the invalidations.
    pub hint: Range<usize>,
    /// Never empty.
    pub causes: Causes,
}

impl From<ummunotify_event> for Event {
    fn from(event: ummunotify_event) -> Self {
        let mut causes = Causes::from_bits_truncate(event.flags);
        if event.flags & UMMUNOTIFY_CAUSE_MASK != causes.bits() {
            causes |= Causes::OTHER;
        }
        Self {
            id: event.user_cookie_counter,
            hint: event.hint_start as usize..event.hint_end as usize,
            causes,
        }
    }
}
