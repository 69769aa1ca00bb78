// SPDX-License-Identifier: BSD-2-Clause

//! Keeps a stack from using a dead registration, and has it evict those.

use std::ops::Range;

use super::{audit, held, status};
use crate::{
    ledger::{self, Dead, Kind, Place, Stack, gate},
    process,
};

/// Whether a lookup may go ahead with no other check. Ask before its search, and not after.
#[inline(always)]
pub(crate) fn is_quiet(stack: Stack) -> bool {
    let is_open = gate::is_open(stack);
    if is_open {
        stack.count_check();
    }
    is_open
}

/// Opens the monitor, for a stack that is making its cache.
pub(crate) fn engage(stack: Stack) -> ummunotify::Result<()> {
    status::note_cache(stack);
    try_device()
}

pub(crate) fn try_device() -> ummunotify::Result<()> {
    ledger::with_new(|ledger| ledger.monitor().map(drop)).unwrap_or(Ok(()))
}

/// Says why a registration could not be watched.
pub(crate) fn admit(stack: Stack, watched: ummunotify::Result<()>) {
    match watched {
        Ok(()) => {}
        Err(error) if process::is_audited() => audit::admit(&error),
        Err(error) => status::report_uncached(stack, error),
    }
}

/// The stack is about to pin `range`, for its object at `name`.
pub(crate) fn begin(stack: Stack, name: usize, cache: usize, range: Range<usize>, place: Place) {
    let kind = Kind::Named { name, cache };
    let watched = ledger::with_new(|ledger| ledger.begin(stack, kind, range, place).1);
    admit(stack, watched.unwrap_or(Ok(())));
}

pub(crate) fn end(name: usize) {
    held::reviewing(|ledger| _ = ledger.end_named(name));
}

/// Whether the object that a lookup has found may be used. `None` if the ledger does not know it.
pub(crate) fn check(name: usize) -> Option<bool> {
    ledger::with(|ledger| Some(ledger.check(ledger.named(name)?)))
}

/// Passes each dead registration that the stack can find to `evict`, which says whether the
/// stack took that. Call it before a search, so that nothing new is pinned beside the dead.
pub(crate) fn sweep(stack: Stack, evict: impl Fn(&Dead) -> bool) {
    let mut evicted = None;
    while let Some(dead) = ledger::with(|ledger| {
        if let Some(id) = evicted {
            ledger.note_evicted(id);
        }
        ledger.next_to_evict(stack)
    }) {
        evicted = evict(&dead).then_some(dead.id);
    }
}
