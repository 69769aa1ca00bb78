// SPDX-License-Identifier: BSD-2-Clause

//! The lock around the ledger, and how the ledger comes and goes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::thread::futex::Timespec;
use ummunotify::Monitor;
use ummunotify_job::settings::Switch;

use super::{
    Ledger, brief, gate,
    stack::{self, Stack},
    state::now,
};
use crate::process::{
    self, heap,
    lock::{Lock, PerProcess},
};

// SAFETY: Zeroes are a `None`.
static LEDGER: PerProcess<Lock<Option<Box<Ledger>>>> = unsafe { PerProcess::new() };
/// Unlike the ledger, a fork child keeps this.
static HAS_LEDGER: AtomicBool = AtomicBool::new(false);
static IS_INCOMPLETE: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Runs `work` on the ledger, which it makes if there is none.
///
/// This fails in a signal handler that has interrupted the ledger. The registration that was to be
/// recorded then is not, and from then on [`is_incomplete`].
pub(crate) fn with_new<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    let result = locked(|ledger| Some(work(ledger.get_or_insert_with(open))));
    if result.is_none() {
        IS_INCOMPLETE.store(true, Relaxed);
        gate::set(0, [false; gate::GATES]);
    }
    result
}

/// Like [`with`], for work that has no result.
#[inline]
pub(crate) fn update(work: impl FnOnce(&mut Ledger)) {
    locked(|ledger| ledger.as_deref_mut().map(work));
}

/// Runs `work` on the ledger, if there is one and it can be had.
#[inline]
pub(crate) fn with<T>(work: impl FnOnce(&mut Ledger) -> Option<T>) -> Option<T> {
    locked(|ledger| work(ledger.as_mut()?))
}

fn open() -> Box<Ledger> {
    process::note_use();
    process::voice::record_start();
    HAS_LEDGER.store(true, Relaxed);
    stack::COUNTS_HITS.store(Switch::Report.is_on(), Relaxed);
    Box::default()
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
    brief::take_all(|handle, range| {
        if let Some(ledger) = ledger.as_mut() {
            ledger.hold_mapping(handle, range, now());
        }
    });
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
            let but_for_queued = is_clear(ledger.obstacles[Stack::Ucx as usize] - ledger.queued);
            let counter = ledger.monitor.as_ref().map_or(0, Monitor::drained_counter);
            gate::set(
                counter,
                [
                    first,
                    second,
                    third,
                    keys,
                    ledger.holds.is_calm(),
                    but_for_queued,
                ],
            );
        }
        _ => {
            *slot = None;
            HAS_LEDGER.store(false, Relaxed);
            gate::set(0, [may_open, may_open, may_open, true, true, may_open]);
        }
    }
}

/// Whether a stack's cache may hold registrations that the ledger does not know, as those of a fork
/// child's parent. The gates then stay shut, and what is not known is not used.
fn is_incomplete() -> bool {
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

/// Call this when a cache or a domain ends. The monitor is opened again if another needs it.
pub(crate) fn close_if_empty() {
    update(|ledger| {
        if ledger.registrations.is_empty() && ledger.monitor.is_some() {
            gate::detach();
            ledger.monitor = None;
        }
    });
}
