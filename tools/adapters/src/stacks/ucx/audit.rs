// SPDX-License-Identifier: BSD-2-Clause

//! The audit of UCX's caches.
//!
//! UCP's inlined lookup shows us an address and no length. If the region then does not serve it,
//! UCP goes on to `ucs_rcache_get` at once. So what is wrong with such a lookup is held back, until
//! it is clear that no such call follows.

use std::{
    cell::Cell,
    ops::Range,
    sync::{Mutex, Once},
};

use ummunotify_job::{notices::Notice, stacks::UCX};

use super::layout::Region;
use crate::core::{
    audit::{Accusation, Audit, Key},
    background,
    locking::lock,
    process,
};

pub(super) static AUDIT: Audit = Audit::new(&UCX);

struct HeldBack {
    thread: libc::pthread_t,
    address: usize,
    accusation: Accusation,
    has_waited: bool,
}

static HELD_BACK: Mutex<Vec<HeldBack>> = Mutex::new(Vec::new());

thread_local! {
    static IS_GETTING: Cell<bool> = const { Cell::new(false) };
    static HAS_HELD_BACK: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn key(region: *mut Region) -> Key {
    (0, region.addr())
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: It takes no argument, and cannot fail.
    unsafe { libc::pthread_self() }
}

fn take(mut is_due: impl FnMut(&mut HeldBack) -> bool) -> Vec<HeldBack> {
    let (mut all, mut due) = (lock(&HELD_BACK), Vec::new());
    for mut one in std::mem::take(&mut *all) {
        if is_due(&mut one) {
            &mut due
        } else {
            &mut *all
        }
        .push(one);
    }
    due
}

fn report(due: impl IntoIterator<Item = HeldBack>) {
    due.into_iter().for_each(|it| AUDIT.report(it.accusation));
}

fn take_own() -> Vec<HeldBack> {
    let own = || take(|it| it.thread == this_thread());
    HAS_HELD_BACK.take().then(own).unwrap_or_default()
}

/// A search found `region`, which ends at `end`. Beyond its first byte, the hit is only suspect.
pub(super) fn note_search(region: *mut Region, address: usize, end: usize) {
    if IS_GETTING.get() {
        return;
    }
    report(take_own());
    AUDIT.note_lookup();
    let examine = |range, is_new| AUDIT.examine(key(region)..=key(region), range, is_new);
    let accusation = examine(address..address + 1, true)
        .or_else(|| examine(address..end, false).map(Accusation::uncertain));
    if let Some(accusation) = accusation {
        static TIMER: Once = Once::new();
        TIMER.call_once(|| background::repeat(report_those_that_waited));
        HAS_HELD_BACK.set(true);
        lock(&HELD_BACK).push(HeldBack {
            thread: this_thread(),
            address,
            accusation,
            has_waited: false,
        });
    }
}

fn report_those_that_waited() {
    if !process::is_a_users_child() {
        report(take(|it| std::mem::replace(&mut it.has_waited, true)));
    }
}

/// Runs one `ucs_rcache_get`, which returns its region if that was cached.
pub(super) fn get(range: Range<usize>, call: impl FnOnce() -> Option<*mut Region>) {
    report(
        take_own()
            .into_iter()
            .filter(|it| it.address != range.start),
    );
    AUDIT.note_lookup();
    let before = IS_GETTING.replace(true);
    let cached = call();
    IS_GETTING.set(before);
    if let Some(region) = cached {
        AUDIT.judge(key(region)..=key(region), range);
    }
}

pub(super) fn summary() -> Option<Notice<'static>> {
    report(take(|_| true));
    AUDIT.summary()
}
