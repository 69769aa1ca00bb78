// SPDX-License-Identifier: GPL-2.0

//! All the watches of one address space, and the walk that applies an invalidation to them.
//!
//! A walk goes in steps of bounded length, so that the spinlock can be dropped between them. Its
//! state is here and not on a caller's stack. Anyone who needs it finished can therefore take the
//! next step, and nobody waits for a thread that is off its CPU.
//!
//! It first records, and only then moves the counter of each file, once.

use super::{
    in_flight::InFlight,
    outbox::{News, Outbox, HEARS_PROTECTION, IGNORES_PROTECTION},
    queue::Queue,
    recording::{record, WORN_OUT},
    watch::Watch,
};
use crate::{
    os::index::{Index, LooseGroup, GROUPS},
    protocol::event::{Cause, Span},
};

/// The most watches or files that are dealt with in one hold of the spinlock.
pub(crate) const STEP: usize = 16;

/// The watches of a walk's first step cost too little to wear, so a few watches keep exact hints
/// and one event each. Up to this many last for [`WORN_OUT`] invalidations, and the rest for three.
const CHEAP_VISITS: u64 = 256;
const DEAR_WEAR: u8 = WORN_OUT.div_ceil(3);

pub(super) type LooseFile = LooseGroup<Outbox, Watch>;

struct Walk {
    span: Span,
    cause: Cause,
    /// The end of an invalidation wears nothing, so that it has no news if the start had it all.
    wears: bool,
    visits: u64,
    /// The first of the files that have news. Each names the next.
    untold: Option<u16>,
}

impl Walk {
    fn wear(&self) -> u8 {
        if !self.wears || self.visits < STEP as u64 {
            0
        } else if self.visits < CHEAP_VISITS {
            1
        } else {
            DEAR_WEAR
        }
    }
}

pub(super) struct Watches {
    index: Index<Outbox, Watch>,
    walk: Option<Walk>,
    pub(super) in_flight: InFlight,
    /// The number of walks that have finished.
    pub(super) walks: u64,
    /// The number of steps that they took.
    pub(super) steps: u64,
    /// What `walks` was when the first came of the threads that wait for their turn.
    pub(super) earliest_waiter: Option<u64>,
    next_id: u16,
}

impl Watches {
    pub(super) fn new() -> Self {
        Self {
            index: Index::new(),
            walk: None,
            in_flight: InFlight::new(),
            walks: 0,
            steps: 0,
            earliest_waiter: None,
            next_id: 0,
        }
    }

    /// Tries one id for the file, and another at the next call.
    pub(super) fn add_file(&mut self, file: LooseFile) -> Result<u16, LooseFile> {
        let id = self.next_id;
        self.next_id = (id + 1) % GROUPS;
        self.index.add_group(id, file).map(|()| id)
    }

    /// The file must have no watches, and no walk may be under way.
    pub(super) fn remove_file(&mut self, id: u16) -> Option<LooseFile> {
        self.index.remove_group(id)
    }

    #[inline]
    pub(super) fn file(&mut self, id: u16) -> Option<Queue<'_>> {
        self.index.group(id).map(Queue)
    }

    pub(super) fn is_walking(&self) -> bool {
        self.walk.is_some()
    }

    /// Whether a newcomer has to wait for its turn.
    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        self.is_walking() || self.earliest_waiter.is_some()
    }

    pub(super) fn note_waiter(&mut self, arrival: u64) {
        self.earliest_waiter = Some(
            self.earliest_waiter
                .map_or(arrival, |first| first.min(arrival)),
        );
    }

    /// Whether a change of `span` is known to need no walk. One that is under way may have disarmed
    /// a watch there, even if its own span lies elsewhere, and not yet have told that file.
    #[inline]
    pub(super) fn surely_ignores(&self, span: Span) -> bool {
        !self.is_walking() && self.index.is_in_known_gap(span)
    }

    /// Returns false if there is nothing to walk. No other walk may be under way.
    #[inline]
    pub(super) fn begin(&mut self, span: Span, cause: Cause, wears: bool) -> bool {
        let lane = match cause {
            Cause::Protection => HEARS_PROTECTION,
            _ => IGNORES_PROTECTION,
        };
        let is_death = cause == Cause::Gone;
        if !self.index.begin_walk(span, lane) && !is_death {
            return false;
        }
        self.walk = Some(Walk {
            span,
            cause,
            wears,
            visits: 0,
            untold: is_death.then(|| self.index.first_group(0)).flatten(),
        });
        true
    }

    /// Takes the walk that is under way one step further.
    #[inline(always)]
    pub(super) fn step(&mut self) {
        let Some(walk) = &mut self.walk else {
            return;
        };
        self.steps += 1;
        let mut left = STEP;
        while left != 0 && visit_next(&mut self.index, walk) {
            left -= 1;
        }
        // With some of the step left, every watch has been visited.
        while left != 0 {
            let Some(id) = walk.untold.take() else {
                self.walk = None;
                self.walks += 1;
                return;
            };
            tell(&mut self.index, walk, id);
            left -= 1;
        }
    }
}

/// Returns false if no watch is left to visit.
#[inline]
fn visit_next(index: &mut Index<Outbox, Watch>, walk: &mut Walk) -> bool {
    let Some(mut entry) = index.step() else {
        return false;
    };
    let is_news = record(&mut entry, walk.span, walk.cause, walk.wear());
    walk.visits += 1;
    let mut file = entry.into_group();
    if is_news && walk.cause != Cause::Gone && file.value().news == News::None {
        file.value().news = News::Before(walk.untold.replace(file.id()));
    }
    true
}

/// Tells one file, and names the next. The death of the address space is news to all.
#[inline]
fn tell(index: &mut Index<Outbox, Watch>, walk: &mut Walk, id: u16) {
    if let Some(mut file) = index.group(id).map(Queue) {
        let outbox = file.outbox();
        if let News::Before(next) = core::mem::replace(&mut outbox.news, News::None) {
            walk.untold = next;
        }
        outbox.dead |= walk.cause == Cause::Gone;
        file.announce();
    }
    if walk.cause == Cause::Gone {
        walk.untold = index.first_group(id + 1);
    }
}
