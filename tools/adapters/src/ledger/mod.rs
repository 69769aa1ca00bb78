// SPDX-License-Identifier: BSD-2-Clause

//! The process's registrations, and its one monitor.
//!
//! The ledger exists from when a stack makes a cache until the last registration has gone with the
//! last cache. One lock guards it. A fork child starts with none.

pub(crate) mod gate;
mod holds;
mod imported;
mod keys;
mod lookups;
mod pins;
mod ranges;
mod records;
mod registration;
mod shared;
mod stack;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use rustix::thread::futex::Timespec;
use slotmap::SlotMap;
use ummunotify::{Event, Monitor, SealPolicy};
use ummunotify_job::settings::Switch;

use self::{holds::Holds, imported::Unseen, keys::Keys, ranges::Ranges, registration::Registration, shared::Shared};
pub(crate) use self::{
    keys::Use,
    lookups::{Dead, listen, stop_listening},
    pins::Awaiting,
    registration::{Finding, Id, Kind, Pin, Place},
    shared::{Limits, MODES},
    stack::{Count, Stack},
};
use crate::process::{
    self, heap,
    lock::{Lock, PerProcess},
};

const STACKS: usize = Stack::ALL.len();

// SAFETY: Zeroes are a `None`.
static LEDGER: PerProcess<Lock<Option<Box<Ledger>>>> = unsafe { PerProcess::new() };
/// Unlike the ledger, a fork child keeps this.
static HAS_LEDGER: AtomicBool = AtomicBool::new(false);
static IS_INCOMPLETE: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CLOCK: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(crate) struct Ledger {
    registrations: SlotMap<Id, Registration>,
    monitor: Option<Monitor>,
    /// Kept for its capacity.
    events: Vec<Event>,
    seals: SealPolicy,

    by_name: FxHashMap<usize, Id>,
    by_watch: FxHashMap<u64, Id>,
    /// One stack can register through another, so a pin can serve several.
    by_pin: FxHashMap<usize, ArrayVec<Id, STACKS>>,
    by_range: Ranges,
    /// What each thread began last in each stack's cache, while that awaits its next step.
    by_maker: FxHashMap<(usize, Stack), Id>,

    /// How many registrations keep each stack's gate shut.
    obstacles: [usize; STACKS],
    unevicted: [Vec<Id>; STACKS],
    /// How many calls want every lookup to come here, and for how many more lookups at most.
    listeners: usize,
    patience: usize,

    holds: Holds,
    shared: Shared,
    unseen: Unseen,
    keys: Keys,
    /// Whether any pin has been on demand.
    has_followers: bool,
}

/// Runs `work` on the ledger, which it makes if there is none.
///
/// This fails in a signal handler that has interrupted the ledger. The registration that was to be
/// recorded then is not, and from then on [`is_incomplete`].
pub(crate) fn with_new<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    let result = locked(|ledger| Some(work(ledger.get_or_insert_with(Ledger::new))));
    if result.is_none() {
        IS_INCOMPLETE.store(true, Relaxed);
        gate::set(0, [false; gate::GATES]);
    }
    result
}

/// Runs `work` on the ledger, if there is one and it can be had.
#[inline]
pub(crate) fn with<T>(work: impl FnOnce(&mut Ledger) -> Option<T>) -> Option<T> {
    locked(|ledger| work(ledger.as_mut()?))
}

#[inline]
fn locked<T>(work: impl FnOnce(&mut Option<Box<Ledger>>) -> Option<T>) -> Option<T> {
    const AT_EXIT: Timespec = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    if heap::is_interrupted() {
        return None;
    }
    let patience = IS_EXITING.load(Relaxed).then_some(&AT_EXIT);
    let mut ledger = LEDGER.for_writing().lock(patience)?;
    if ledger.is_none() && HAS_LEDGER.load(Relaxed) {
        IS_INCOMPLETE.store(true, Relaxed);
    }
    let result = work(&mut ledger);
    settle(&mut ledger);
    result
}

/// Sets the gates to suit the ledger, and drops that if it has no more use.
fn settle(slot: &mut Option<Box<Ledger>>) {
    let may_open = !is_incomplete() && !process::is_audited();
    match slot {
        Some(ledger) if ledger.monitor.is_some() || !ledger.registrations.is_empty() => {
            let is_clear = |count| may_open && ledger.listeners == 0 && count == 0;
            let [first, second, third, _] = ledger.obstacles.map(is_clear);
            let keys = !process::is_audited() && ledger.keys.is_calm();
            let counter = ledger.monitor.as_ref().map_or(0, Monitor::drained_counter);
            gate::set(counter, [first, second, third, keys, ledger.holds.is_calm()]);
        }
        _ => {
            *slot = None;
            HAS_LEDGER.store(false, Relaxed);
            gate::set(0, [may_open, may_open, may_open, true, true]);
        }
    }
}

/// Whether a stack's cache may hold registrations that the ledger does not know, as those of a fork
/// child's parent. The gates then stay shut, and what is not known is not used.
pub(crate) fn is_incomplete() -> bool {
    IS_INCOMPLETE.load(Relaxed)
}

/// True once in a process whose ledger is incomplete, so that a cache can be emptied.
pub(crate) fn take_inheritance() -> bool {
    // SAFETY: Zeroes are false.
    static IS_TAKEN: PerProcess<AtomicBool> = unsafe { PerProcess::new() };
    is_incomplete() && !IS_TAKEN.for_writing().swap(true, Relaxed)
}

/// From now on, nobody waits for a thread that has stopped inside the ledger.
pub(crate) fn note_exit() {
    IS_EXITING.store(true, Relaxed);
}

/// Whether there is a ledger, or was one in a fork child's parent.
#[inline]
pub(crate) fn exists() -> bool {
    HAS_LEDGER.load(Relaxed)
}

/// Any registration that is used from now on has a later time.
#[inline]
pub(crate) fn now() -> u64 {
    CLOCK.load(Relaxed)
}

fn tick() -> u64 {
    CLOCK.fetch_add(1, Relaxed) + 1
}

/// Call this when a cache or a domain ends. The monitor is opened again if another needs it.
pub(crate) fn close_if_empty() {
    with(|ledger| {
        if ledger.registrations.is_empty() && ledger.monitor.is_some() {
            gate::detach();
            ledger.monitor = None;
        }
        Some(())
    });
}

impl Ledger {
    fn new() -> Box<Self> {
        process::note_use();
        HAS_LEDGER.store(true, Relaxed);
        stack::COUNTS_HITS.store(Switch::Report.is_on(), Relaxed);
        Box::default()
    }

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
