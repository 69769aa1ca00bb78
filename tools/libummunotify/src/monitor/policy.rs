// SPDX-License-Identifier: BSD-2-Clause

//! Choosing which watches are worth a seal.

use std::{collections::BTreeMap, ops::Range};

use super::{
    event::{Causes, Event},
    watch::Watch,
};

/// At this many places, all are forgotten.
const MAX_PLACES: usize = 1 << 16;
/// How many places inside a range are looked at.
const GLANCE: usize = 4;
const FIRST_PAUSE: u16 = 4;
const LONGEST_PAUSE: u16 = 1024;

#[derive(Debug, Default)]
struct Place {
    end: usize,
    /// How many registrations to lose here before the next seal.
    wait: u16,
    /// What `wait` was last set to.
    pause: u16,
}

/// Remembers where registrations were lost to reports that may have been needless.
///
/// A seal costs nearly as much as a registration. So a cache should seal only in those places,
/// and ever more rarely where the pages turn out to have changed. Tell this of each registration
/// that an event ends, and ask it about each new one.
#[derive(Debug, Default)]
pub struct SealPolicy(BTreeMap<usize, Place>);

impl SealPolicy {
    /// A policy that wants no seals yet.
    #[must_use]
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Whether to seal a new registration.
    #[must_use]
    pub fn wants(&self, range: &Range<usize>) -> bool {
        if self.0.is_empty() {
            return false;
        }
        // What is known of this very buffer outweighs what is known of its neighbours.
        if let Some(place) = self.0.get(&range.start) {
            return place.wait == 0;
        }
        let mut near = self.0.range(..range.end).rev().take(GLANCE);
        near.any(|(_, place)| place.end > range.start && place.wait == 0)
    }

    /// Takes note that `causes` ended the registration of `range`, which had `watch`.
    pub fn note_loss(&mut self, range: &Range<usize>, watch: &Watch, causes: Causes) {
        if watch.is_sealed() && !watch.was_kept() && causes.contains(Causes::UNMAPPED) {
            // A buffer that is freed says nothing of the next one in its place.
            self.0.remove(&range.start);
        } else if watch.is_sealed() || watch.was_refused_a_seal() {
            let place = self.place(range);
            place.pause = match watch.was_kept() {
                true => 0,
                false => (place.pause * 4).clamp(FIRST_PAUSE, LONGEST_PAUSE),
            };
            place.wait = place.pause;
        } else if causes == Causes::CLEARED {
            let place = self.place(range);
            place.wait = place.wait.saturating_sub(1);
        }
    }

    /// Takes note of an event whose watch has been dropped already.
    pub fn note_late_event(&mut self, event: &Event) {
        let below = self.0.range(..=event.hint.start).next_back();
        let is_known = below.is_some_and(|(_, place)| place.end > event.hint.start);
        if event.causes == Causes::CLEARED && !is_known {
            self.place(&event.hint);
        }
    }

    fn place(&mut self, range: &Range<usize>) -> &mut Place {
        if self.0.len() == MAX_PLACES {
            self.0.clear();
        }
        let place = self.0.entry(range.start).or_default();
        place.end = range.end;
        place
    }
}
