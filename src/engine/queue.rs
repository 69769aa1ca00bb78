// SPDX-License-Identifier: GPL-2.0

//! A file's watches and their pending events: all that the spinlock protects.
//!
//! Nothing here allocates, frees or sleeps. A classic file is the case with no ring, in which
//! every event waits on the backlog.

use super::{
    tables::Tables,
    watch::{Pending, Watch, MAX_FILE_WATCHES},
};
use crate::{
    os::{
        error::{Result, EBUSY, EEXIST, EINVAL, ENOSPC},
        index::{Entry, Index, Item},
        Arc, Array, Word64,
    },
    protocol::{
        counter::Counter,
        event::{Cause, Event, Kind, Report, Span},
        ring::{self, Merge},
        status,
    },
};

pub(crate) type Ring = ring::Ring<Arc<Tables>, Array<Event>>;

/// What `read()` returns next.
#[derive(Clone, Copy)]
pub(crate) enum Delivery {
    Event(Event),
    Last(u64),
}

/// What invalidating one watch did.
#[derive(PartialEq)]
enum Outcome {
    Nothing,
    Merged,
    NewEvent,
}

/// Invalidations that told the reader something new.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    by_cause: [u64; 6],
    pub(crate) merges: u64,
}

impl Tally {
    fn index(cause: Cause) -> usize {
        (cause as u16 / Cause::Unmapped as u16).ilog2() as usize
    }

    pub(crate) fn caused_by(&self, cause: Cause) -> u64 {
        self.by_cause.get(Self::index(cause)).copied().unwrap_or(0)
    }

    fn add(&mut self, cause: Cause, news: u64, merges: u64) {
        if let Some(count) = self.by_cause.get_mut(Self::index(cause)) {
            *count += news;
        }
        self.merges += merges;
    }
}

pub(crate) struct Queue {
    watches: Index<Watch>,
    ring: Option<Ring>,
    pub(crate) counter: Counter,
    pub(crate) tally: Tally,
    /// The address space has gone.
    pub(crate) dead: bool,
}

impl Queue {
    pub(crate) fn new() -> Self {
        Self {
            watches: Index::new(),
            ring: None,
            counter: Counter::default(),
            tally: Tally::default(),
            dead: false,
        }
    }

    /// Takes the ring out of `ring`, unless the file has one.
    pub(crate) fn adopt_ring(&mut self, ring: &mut Option<Ring>) -> Result {
        if self.ring.is_some() {
            return Err(EBUSY);
        }
        self.ring = ring.take();
        self.show_backlog();
        Ok(())
    }

    /// Takes the watch out of `item` and arms it. On failure it stays there, for the caller to
    /// free after unlocking.
    pub(crate) fn add(&mut self, item: &mut Option<Item<Watch>>) -> Result {
        if self.watches.len() >= MAX_FILE_WATCHES as usize {
            return Err(ENOSPC);
        }
        let inserted = self.watches.insert(item.take().ok_or(EINVAL)?);
        let mut entry = inserted.map_err(|refused| {
            *item = Some(refused);
            EEXIST
        })?;
        let watch = entry.value();
        if let Some(word) = status_word(&self.ring, watch) {
            status::validate(word, watch.token);
        }
        entry.arm();
        Ok(())
    }

    /// Removes a watch and its backlog entry. The caller frees it after unlocking.
    pub(crate) fn remove(&mut self, cookie: u64) -> Option<Item<Watch>> {
        let mut item = self.watches.get(cookie)?.remove();
        if let Some(word) = status_word(&self.ring, item.value()) {
            status::invalidate(word);
        }
        self.show_backlog();
        Some(item)
    }

    /// Invalidates each watch that `span` overlaps. Returns whether any of it was news.
    #[inline]
    pub(crate) fn invalidate(&mut self, span: Span, cause: Cause) -> bool {
        self.watches.overlaps(span) && self.record_all(span, cause)
    }

    #[inline(never)]
    fn record_all(&mut self, span: Span, cause: Cause) -> bool {
        let (mut news, mut merges) = (0, 0);
        self.watches.for_each_overlap(span, |entry| {
            let outcome = record(entry, &mut self.ring, span, cause);
            news += u64::from(outcome != Outcome::Nothing);
            merges += u64::from(outcome == Outcome::Merged);
        });
        self.tally.add(cause, news, merges);
        self.show_backlog();
        news != 0
    }

    /// Takes what `read()` returns next off the queue, and re-arms its watch.
    pub(crate) fn take(&mut self) -> Option<Delivery> {
        let event = self.ring.as_mut().and_then(Ring::pop);
        match event.or_else(|| self.take_from_backlog()) {
            Some(event) => Some(Delivery::Event(event)),
            None => self.counter.take_last().map(Delivery::Last),
        }
    }

    fn take_from_backlog(&mut self) -> Option<Event> {
        let mut entry = self.watches.front()?;
        let cookie = entry.key();
        entry.dequeue();
        if entry.value().kind != Kind::OneShot {
            entry.arm();
        }
        let watch = entry.value();
        let Pending::Backlog(report) = core::mem::replace(&mut watch.pending, Pending::Nowhere)
        else {
            return None;
        };
        let token = watch.token;
        self.show_backlog();
        Some(Event {
            cookie,
            token,
            report,
        })
    }

    /// Undoes [`Self::take`] for an event that could not be copied out, if its watch still
    /// exists. It goes to the backlog, where a repeated `read()` finds it on either route.
    pub(crate) fn put_back(&mut self, event: Event) {
        let Some(mut entry) = self.watches.get(event.cookie) else {
            return;
        };
        let watched = entry.span();
        let watch = entry.value();
        if watch.token != event.token {
            return;
        }
        let report = match watch.pending {
            Pending::Backlog(later) => event.report.merge(later, watch.kind, watched),
            _ => event.report,
        };
        hold_on_backlog(entry, report);
        self.show_backlog();
    }

    pub(crate) fn consumer_mapped(&mut self) {
        if let Some(ring) = &mut self.ring {
            ring.consumer_mapped();
        }
    }

    /// Records that the mapping left unconsumed go to `read()`, which then owes a LAST.
    pub(crate) fn consumer_unmapped(&mut self) {
        if let Some(ring) = &mut self.ring {
            ring.consumer_unmapped();
            if !ring.is_mapped() && ring.unconsumed() != 0 {
                self.counter.owe_last();
            }
        }
    }

    /// A consumer of the mapping takes no LAST events, so for it only real events count.
    pub(crate) fn is_readable(&mut self) -> bool {
        if self.ring.as_ref().is_some_and(Ring::is_mapped) {
            self.pending() != 0
        } else {
            self.counter.last_owed()
        }
    }

    pub(crate) fn watches(&self) -> usize {
        self.watches.len()
    }

    pub(crate) fn backlog(&self) -> usize {
        self.watches.queued()
    }

    pub(crate) fn pending(&mut self) -> u64 {
        self.backlog() as u64 + self.ring.as_mut().map_or(0, Ring::unconsumed)
    }

    fn show_backlog(&self) {
        if let Some(ring) = &self.ring {
            ring.set_backlog(self.backlog() != 0);
        }
    }
}

fn status_word<'a>(ring: &'a Option<Ring>, watch: &Watch) -> Option<&'a Word64> {
    ring.as_ref()?.memory().status.word(watch.status_slot()?)
}

/// Makes sure that an event which the reader has yet to get covers this change of this watch.
fn record(
    mut entry: Entry<'_, Watch>,
    ring: &mut Option<Ring>,
    changed: Span,
    cause: Cause,
) -> Outcome {
    let (cookie, watched) = (entry.key(), entry.span());
    if entry.value().kind == Kind::OneShot {
        entry.disarm();
    }
    let watch = entry.value();
    if let Some(word) = status_word(ring, watch) {
        status::invalidate(word);
    }
    let (kind, token) = (watch.kind, watch.token);
    let report = Report::new(kind, watched, changed, cause);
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

fn hold_on_backlog(mut entry: Entry<'_, Watch>, report: Report) {
    entry.value().pending = Pending::Backlog(report);
    entry.enqueue();
    // Further invalidations would tell the reader nothing, so spare them the visit.
    if report.condemns(entry.span()) {
        entry.disarm();
    }
}
