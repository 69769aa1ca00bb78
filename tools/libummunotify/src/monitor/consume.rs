// SPDX-License-Identifier: BSD-2-Clause

//! The consumer's side of the ring.
//!
//! `tools/tests/model` runs this file against the module's producer, whose diagram names the
//! barriers. Read-only memory allows only relaxed loads, so each acquire is a load and a fence.

use super::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release, SeqCst},
    fence,
};
use crate::uapi::{UMMUNOTIFY_RING_BACKLOG, ummunotify_event};

pub(crate) struct Words<'a> {
    pub(crate) counter: &'a AtomicU64,
    pub(crate) head: &'a AtomicU64,
    pub(crate) flags: &'a AtomicU32,
    pub(crate) claim: &'a AtomicU64,
    pub(crate) tail: &'a AtomicU64,
}

pub(crate) struct Record<'a> {
    pub(crate) flags: &'a AtomicU32,
    pub(crate) hint_start: &'a AtomicU64,
    pub(crate) hint_end: &'a AtomicU64,
    pub(crate) cookie: &'a AtomicU64,
}

pub(crate) struct Pass {
    /// The consumer is up to date while the counter has this value, once it has read any backlog.
    pub(crate) counter: u64,
    pub(crate) backlog: bool,
}

/// Takes every record out of the ring. `record` gives the one at a position.
pub(crate) fn consume<'a>(
    words: &Words<'a>,
    record: impl Fn(u64) -> Record<'a>,
    mut take: impl FnMut(ummunotify_event),
) -> Pass {
    let counter = words.counter.load(Relaxed);
    // Barrier C.
    fence(Acquire);
    let head = words.head.load(Relaxed);
    words.claim.store(head, Relaxed);
    // Barrier B, and the acquire of barrier A.
    fence(SeqCst);
    for record in (words.tail.load(Relaxed)..head).map(record) {
        take(ummunotify_event {
            flags: record.flags.load(Relaxed),
            hint_start: record.hint_start.load(Relaxed),
            hint_end: record.hint_end.load(Relaxed),
            user_cookie_counter: record.cookie.load(Relaxed),
            ..Default::default()
        });
    }
    // Barrier D.
    words.tail.store(head, Release);
    Pass {
        counter,
        backlog: words.flags.load(Relaxed) & UMMUNOTIFY_RING_BACKLOG != 0,
    }
}
