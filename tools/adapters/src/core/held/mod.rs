// SPDX-License-Identifier: BSD-2-Clause

//! Tells a job when the pages behind memory that it holds registered are replaced.
//!
//! A window or a mapped handle is registered once and never looked up, so no cache can mend it.
//! Each such range that libibverbs has pinned gets a *guard*. A guard outlives its holds, so that
//! holding the range again needs no lock and no system call, or after a needless report only a
//! comparison.
//!
//! Freeing a buffer just before its deregistration is harmless. So unless the range is about to be
//! used, only pages that are in memory again count as replaced.

mod counts;
mod guards;

use std::{
    cell::Cell,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ummunotify::{Causes, Gate, Monitor};

use self::guards::{Guards, Moment};
pub(crate) use self::{counts::Mark, guards::Holder};
use super::{
    background,
    locking::lock,
    per_process::{Monitored, PerProcess},
    pins,
};

/// Open while each guard that is marked fresh is so.
static GATE: Gate = Gate::new();
static GUARDS: PerProcess<Guards> = PerProcess::new();
static HAS_DOUBTS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_ON_BEHALF: Cell<bool> = const { Cell::new(false) };
}

fn up_to_date<T>(work: impl FnOnce(&mut Guards, &Monitor) -> T) -> Option<T> {
    let Monitored { monitor, data, .. } = GUARDS.own()?;
    let (monitor, mut guards) = (monitor.as_ref().ok()?, lock(data));
    guards.take_in_events(monitor);
    let result = work(&mut guards, monitor);
    HAS_DOUBTS.store(!guards.doubted.is_empty(), Relaxed);
    GATE.open(monitor);
    Some(result)
}

/// Counts a hold on a range that has been held before. If this fails, call [`hold`].
#[inline(always)]
pub(crate) fn hold_again(mark: Mark) -> bool {
    GATE.is_open() && mark.hold_again()
}

/// The stack has just registered `range`, and keeps it so until [`let_go`]. Says whether it has a
/// guard, which memory that is not pinned does not need.
pub(crate) fn hold(mark: Mark, range: Range<usize>, holder: Holder) -> bool {
    let is_wanted = !range.is_empty() && !IS_ON_BEHALF.get();
    let Some(pin) = is_wanted.then(|| pins::covering(&range)).flatten() else {
        return false;
    };
    GUARDS.own_or_new(Guards::default, |state| {
        let _ = state.monitor.as_ref().map(|monitor| GATE.attach(monitor));
        background::repeat(review_all);
    });
    let guarded = up_to_date(|guards, monitor| {
        // A hold that has not ended may have other pages than this one.
        match mark.is_held() {
            true => guards.review(mark, Moment::BeforeUse),
            false => guards.revive(mark),
        }
        mark.hold_again()
            || guards.add(monitor, mark, range, &pin, holder).is_some() && mark.hold_again()
    });
    guarded == Some(true)
}

/// The range is about to be deregistered.
#[inline(always)]
pub(crate) fn let_go(mark: Mark) {
    if !(GATE.is_open() && mark.let_go(false)) {
        let_go_slowly(mark);
    }
}

#[cold]
#[inline(never)]
fn let_go_slowly(mark: Mark) {
    up_to_date(|guards, _| {
        guards.review(mark, Moment::Other);
        if !mark.let_go(false) && mark.let_go(true) {
            guards.drop_if_idle(mark);
        }
    });
}

/// Whether nothing that is held has been reported, and not yet been found unchanged or told of.
#[inline]
pub(crate) fn is_calm() -> bool {
    GUARDS.latest().is_none() || (GATE.is_open() && !HAS_DOUBTS.load(Relaxed))
}

/// Runs a call that registers memory for its caller, who will hold it. It gets no guards itself.
pub(crate) fn on_behalf<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_ON_BEHALF.replace(true);
    let result = call();
    IS_ON_BEHALF.set(before);
    result
}

/// Peers are about to use the range.
pub(crate) fn before_use(mark: Mark) {
    up_to_date(|guards, _| guards.review(mark, Moment::BeforeUse));
}

pub(crate) fn review_all() {
    up_to_date(|guards, _| guards.review_all());
}

/// Whether the page is held, and the job has been or is now told that its range was replaced.
pub(crate) fn is_replaced(page: usize) -> bool {
    let is_told = up_to_date(|guards, _| {
        let (mark, _) = guards.containing(page)?;
        guards.review(mark, Moment::BeforeUse);
        Some(guards.by_mark.get(&mark)?.is_told)
    });
    is_told.flatten() == Some(true)
}

/// Whether `cause` is known to have begun at the page, and not below. `None` unless it is held.
pub(crate) fn began_at(page: usize, cause: Causes) -> Option<bool> {
    up_to_date(|guards, _| Some(guards.containing(page)?.1.spared_the_page_below(cause)))?
}

/// Whether a range that is held starts in this one.
pub(crate) fn any_starts_in(range: Range<usize>) -> bool {
    up_to_date(|guards, _| guards.any_held_starts_in(range)) == Some(true)
}

/// The stack has ended registrations without telling which.
pub(crate) fn let_go_of_unpinned() {
    up_to_date(|guards, _| guards.drop_unpinned());
}
