// SPDX-License-Identifier: BSD-2-Clause

//! All that the ledger holds.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use slotmap::SlotMap;
use ummunotify::{Event, Monitor, SealPolicy};

use super::{
    gate,
    indexes::{held::Holds, idle::Shared, local_keys::Keys, ranges::Ranges},
    registration::{Id, Registration},
    stack::Stack,
};

const STACKS: usize = Stack::ALL.len();

static CLOCK: AtomicU64 = AtomicU64::new(0);

/// The registrations that one pin is for.
pub(crate) type Awaiting = ArrayVec<Id, STACKS>;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) registrations: SlotMap<Id, Registration>,
    pub(super) monitor: Option<Monitor>,
    /// Kept for its capacity.
    pub(super) events: Vec<Event>,
    pub(super) seals: SealPolicy,

    pub(super) by_name: FxHashMap<usize, Id>,
    pub(super) by_watch: FxHashMap<u64, Id>,
    /// One stack can register through another, so a pin can serve several.
    pub(super) by_pin: FxHashMap<usize, Awaiting>,
    pub(super) by_range: Ranges,
    /// What each thread began last in each stack's cache, while that awaits its next step.
    pub(super) by_maker: FxHashMap<(usize, Stack), Id>,

    /// How many registrations keep each stack's gate shut.
    pub(super) obstacles: [usize; STACKS],
    /// How many of those of UCX are queued for eviction.
    pub(super) queued: usize,
    pub(super) unevicted: [Vec<Id>; STACKS],
    /// How many calls want every lookup to come here, and for how many more lookups at most.
    pub(super) listeners: usize,
    pub(super) patience: usize,

    pub(super) holds: Holds,
    pub(super) shared: Shared,
    /// libfabric's registrations whose pins we did not see.
    pub(super) unseen: VecDeque<Id>,
    pub(super) keys: Keys,
    /// Whether any pin has been on demand.
    pub(super) has_followers: bool,
}

impl Ledger {
    pub(crate) fn monitor(&mut self) -> ummunotify::Result<&Monitor> {
        let monitor = match self.monitor.take() {
            Some(monitor) => monitor,
            None => {
                let monitor = Monitor::open()?;
                gate::attach(&monitor)?;
                monitor
            }
        };
        Ok(self.monitor.insert(monitor))
    }
}

/// Any registration that is used from now on has a later time.
#[inline]
pub(crate) fn now() -> u64 {
    CLOCK.load(Relaxed)
}

pub(super) fn tick() -> u64 {
    CLOCK.fetch_add(1, Relaxed) + 1
}
