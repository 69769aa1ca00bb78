// SPDX-License-Identifier: GPL-2.0

//! What an invalidation does to one watch.
//!
//! Reclaim and truncation invalidate a page at a time, and on another user's time. So each one
//! *wears* a watch whose event is still unread. A watch that is worn out reports all of itself from
//! the backlog, and is not visited again until `read()` has taken that event.

use super::{
    outbox::Outbox,
    watch::{Pending, Watch},
};
use crate::{
    os::{admin, index::Entry},
    protocol::{
        event::{Cause, Event, Kind, Report, Span},
        ring::Merge,
        status,
    },
};

/// The wear at which a watch is worn out.
pub(super) const WORN_OUT: u8 = 32;

/// What invalidating one watch did.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Nothing,
    Merged,
    NewEvent,
}

/// Makes sure that an event which the reader has yet to get covers this change of this watch.
/// Returns whether that was news.
#[inline]
pub(super) fn record(
    entry: &mut Entry<'_, Outbox, Watch>,
    changed: Span,
    cause: Cause,
    wear: u8,
) -> bool {
    let (cookie, watched) = (entry.key(), entry.span());
    let (outbox, watch) = entry.values();
    if let Some(word) = outbox.status_word(watch) {
        status::invalidate(word);
    }
    if outbox.retired() == cookie && cookie != 0 {
        disarm(entry);
        return false;
    }
    let kind = watch.kind();
    let report = Report::new(kind, watched, changed, cause);
    if kind == Kind::Sealed {
        outbox.seals.doubt(cookie, report.hint());
        if !cause.may_be_needless() {
            watch.set_kind(Kind::Extended);
        }
    }
    let mut outcome = deliver(entry, report);

    let (_, watch) = entry.values();
    let earlier_wear = if outcome == Outcome::NewEvent {
        0
    } else {
        watch.wear
    };
    watch.wear = earlier_wear.saturating_add(wear);
    if kind == Kind::OneShot {
        entry.disarm();
    } else if watch.wear >= WORN_OUT && entry.lane().is_some() {
        // Only `read()` can arm it again, so a record in the ring is not enough.
        let unread = match entry.values().1.pending {
            Pending::Backlog(unread) => unread,
            _ => report,
        };
        hold_on_backlog(entry, unread.widened(kind, watched));
        disarm(entry);
        outcome = Outcome::Merged;
    }

    let tally = &mut entry.values().0.tally;
    tally.visits += 1;
    tally.merges += u64::from(outcome == Outcome::Merged);
    if outcome != Outcome::Nothing {
        tally.add(cause);
        admin::note_invalidation(cookie, report.hint(), cause);
    }
    outcome != Outcome::Nothing
}

#[inline]
fn deliver(entry: &mut Entry<'_, Outbox, Watch>, report: Report) -> Outcome {
    let (cookie, watched) = (entry.key(), entry.span());
    let (Outbox { ring, .. }, watch) = entry.values();
    let (kind, token) = (watch.kind(), watch.token);
    let widen = |earlier: Report| earlier.merge(report, kind, watched);

    match (watch.pending, ring.as_mut()) {
        (Pending::Backlog(earlier), _) => {
            let merged = widen(earlier);
            if merged == earlier {
                return Outcome::Nothing;
            }
            hold_on_backlog(entry, merged);
            return Outcome::Merged;
        }
        (Pending::InRing(position), Some(ring)) => match ring.merge(position, widen) {
            Merge::Covered => return Outcome::Nothing,
            Merge::Widened => return Outcome::Merged,
            Merge::TooLate => {}
        },
        _ => {}
    }

    let event = Event {
        cookie,
        token,
        report,
    };
    match ring.as_mut().and_then(|ring| ring.push(event)) {
        Some(position) => watch.pending = Pending::InRing(position),
        None => hold_on_backlog(entry, report),
    }
    Outcome::NewEvent
}

pub(super) fn hold_on_backlog(entry: &mut Entry<'_, Outbox, Watch>, report: Report) {
    entry.values().1.pending = Pending::Backlog(report);
    entry.enqueue();
    // Further invalidations would tell the reader nothing, so spare them the visit.
    if report.condemns(entry.span()) && entry.values().1.kind() != Kind::Sealed {
        entry.disarm();
    }
}

/// What happens to the watch from now on goes unseen, so this breaks its seal.
#[cold]
fn disarm(entry: &mut Entry<'_, Outbox, Watch>) {
    entry.disarm();
    let (_, watch) = entry.values();
    if watch.kind() == Kind::Sealed {
        watch.set_kind(Kind::Extended);
    }
}
