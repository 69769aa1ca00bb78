// SPDX-License-Identifier: GPL-2.0

//! The means by which one file tells its reader: the ring, the counter and the wake-up.

use super::{seals::Seals, tables::Tables, watch::Watch};
use crate::{
    os::{index::Lane, shared::Shared, Arc, Array, Waiters, Word64},
    protocol::{
        counter::Counter,
        event::{Cause, Event},
        ring::{self, Memory},
        words::Word,
    },
};

pub(super) type Ring = ring::Ring<Arc<Tables>, Array<Event>>;

/// The watches of files that ask for changes of protection are kept apart, so that such a change
/// does not walk the others.
pub(super) const HEARS_PROTECTION: Lane = Lane::Second;
pub(super) const IGNORES_PROTECTION: Lane = Lane::First;

/// What invalidations have done to a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Those that told the reader something new.
    by_cause: [u64; Cause::COUNT],
    /// Those of them that widened an event.
    pub(crate) merges: u64,
    /// How often a walk came to a watch, with news or without.
    pub(crate) visits: u64,
}

impl Tally {
    pub(crate) fn caused_by(&self, cause: Cause) -> u64 {
        self.by_cause.get(cause.index()).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, cause: Cause) {
        if let Some(count) = self.by_cause.get_mut(cause.index()) {
            *count += 1;
        }
    }
}

/// Whether a walk has yet to announce what it recorded for a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum News {
    None,
    /// It has, and then goes on to this file.
    Before(Option<u16>),
}

pub(super) struct Outbox {
    /// A classic file is the case with no ring, in which every event waits on the backlog.
    pub(super) ring: Option<Ring>,
    pub(super) counter: Counter,
    pub(super) lane: Lane,
    pub(super) news: News,
    pub(super) tally: Tally,
    pub(super) seals: Seals,
    /// The consumer's page may name a retired watch.
    pub(super) may_retire: bool,
    /// The address space has gone.
    pub(super) dead: bool,
    counter_page: Arc<Shared<Word64>>,
    waiters: Waiters,
}

impl Outbox {
    pub(super) fn new(counter_page: Arc<Shared<Word64>>, waiters: Waiters) -> Self {
        Self {
            ring: None,
            counter: Counter::default(),
            lane: IGNORES_PROTECTION,
            news: News::None,
            tally: Tally::default(),
            seals: Seals::new(),
            may_retire: false,
            dead: false,
            counter_page,
            waiters,
        }
    }

    pub(super) fn status_word(&self, watch: &Watch) -> Option<&Word64> {
        let tables = self.ring.as_ref()?.memory();
        tables.status.word(watch.status_slot()?)
    }

    /// The cookie of the watch that the reader has done with, or 0. It can be any number.
    #[inline]
    pub(super) fn retired(&self) -> u64 {
        let ring = self.ring.as_ref().filter(|_| self.may_retire);
        ring.map_or(0, |ring| ring.memory().consumer().retired.load())
    }

    /// Comes last, after the records and the backlog flag that it stands for.
    pub(super) fn advance_counter(&mut self) {
        self.counter.advance(self.counter_page.first());
    }

    pub(super) fn wake(&self) {
        self.waiters.wake(self.dead);
    }
}
