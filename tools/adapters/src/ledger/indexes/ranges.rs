// SPDX-License-Identifier: BSD-2-Clause

//! Finds registrations by address.

use std::{collections::BTreeSet, ops::Range};

use crate::ledger::registration::Id;

/// How many registrations of one class a search looks at, where a miss does no harm.
const MOST_CANDIDATES: usize = 64;

/// Ranges are sorted by class, and then by start. Those of a class are within a factor of two in
/// length, which bounds how far below an address one that covers it can start.
#[derive(Default)]
pub(crate) struct Ranges {
    starts: BTreeSet<(u32, usize, usize, Id)>,
    /// A bit for each class that has been used.
    classes: usize,
}

fn class_of(range: &Range<usize>) -> u32 {
    range.len().max(1).ilog2()
}

impl Ranges {
    pub(crate) fn insert(&mut self, range: &Range<usize>, id: Id) {
        self.classes |= 1 << class_of(range);
        self.starts
            .insert((class_of(range), range.start, range.end, id));
    }

    pub(crate) fn remove(&mut self, range: &Range<usize>, id: Id) {
        self.starts
            .remove(&(class_of(range), range.start, range.end, id));
    }

    /// From one start and end, up to another.
    fn between(
        &self,
        class: u32,
        from: (usize, usize),
        to: (usize, usize),
    ) -> impl DoubleEndedIterator<Item = Id> {
        // An id's first field is its index, and no registration has the index 0.
        let least = Id::from(slotmap::KeyData::from_ffi(0));
        let bounds = (class, from.0, from.1, least)..(class, to.0, to.1, least);
        self.starts.range(bounds).map(|entry| entry.3)
    }

    fn starting_in(&self, class: u32, starts: Range<usize>) -> impl DoubleEndedIterator<Item = Id> {
        self.between(class, (starts.start, 0), (starts.end, 0))
    }

    fn used_classes(&self, mut among: usize) -> impl Iterator<Item = u32> {
        among &= self.classes;
        std::iter::from_fn(move || {
            let class = among.trailing_zeros();
            among &= among.checked_sub(1)?;
            Some(class)
        })
    }

    /// All that may be equal to the range.
    pub(crate) fn maybe_equal(&self, range: &Range<usize>) -> impl Iterator<Item = Id> {
        let next = match range.end.checked_add(1) {
            Some(end) => (range.start, end),
            None => (range.start.saturating_add(1), 0),
        };
        let same = (range.start, range.end);
        self.between(class_of(range), same, next.max(same))
    }

    /// The nearest of those that may cover the range.
    pub(crate) fn maybe_covering(&self, range: &Range<usize>) -> impl Iterator<Item = Id> {
        let (start, end) = (range.start, range.end);
        self.used_classes(usize::MAX << class_of(range))
            .flat_map(move |class| {
                let longest = usize::MAX >> (usize::BITS - 1 - class);
                let starts = end.saturating_sub(longest).min(start)..start.saturating_add(1);
                self.starting_in(class, starts).rev().take(MOST_CANDIDATES)
            })
    }

    /// The first of those that may lie within the range.
    pub(crate) fn maybe_within(&self, range: &Range<usize>) -> impl Iterator<Item = Id> {
        let classes = self.used_classes(usize::MAX >> (usize::BITS - 1 - class_of(range)));
        classes.flat_map(|class| self.starting_in(class, range.clone()).take(MOST_CANDIDATES))
    }
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;

    use super::*;
    use crate::process::memory::covers;

    #[test]
    fn it_finds_each_range_that_a_scan_finds() {
        let ends = [0, 1, 2, 3, 7, 8, 9, 1 << 40, usize::MAX];
        let all = ends.iter().flat_map(|start| ends.map(|end| *start..end));
        let (mut ranges, mut known) = (Ranges::default(), SlotMap::<Id, _>::with_key());
        for range in all.filter(|range| !range.is_empty()) {
            ranges.insert(&range.clone(), known.insert(range));
        }
        for (asked, (id, other)) in known
            .values()
            .flat_map(|it| known.iter().map(move |x| (it, x)))
        {
            assert!(asked != other || ranges.maybe_equal(asked).any(|it| it == id));
            assert!(!covers(other, asked) || ranges.maybe_covering(asked).any(|it| it == id));
            assert!(!covers(asked, other) || ranges.maybe_within(asked).any(|it| it == id));
        }
    }
}
