// SPDX-License-Identifier: BSD-2-Clause

//! Memory that a window or a mapping holds registered.
//!
//! It is registered once and never looked up, so no cache can mend it. A hold is only a note of
//! which part of which registration is in such use, and has no watch of its own.

use std::{
    collections::hash_map::Entry,
    mem,
    ops::{Range, RangeInclusive},
};

use super::{
    Ledger,
    indexes::held::{Hold, Piece},
    registration::{Finding, Id, Kind, Moment, Place, Registration},
};
use crate::process::memory::{covers, overlap};

impl Registration {
    /// Whether a lookup would take it.
    fn is_cached(&self) -> bool {
        !self.is_dead && (self.place == Place::Inside || matches!(self.kind, Kind::Shared { .. }))
    }
}

impl Ledger {
    /// The registration that the stack must have taken for `range`, with its pages observed.
    fn find_held(
        &mut self,
        range: &Range<usize>,
        fits: impl Fn(&Registration) -> bool,
    ) -> Option<Id> {
        let candidates = self.by_range.maybe_covering(range).filter(|id| {
            let it = &self.registrations[*id];
            it.pin.is_some() && it.holds_pages() && covers(&it.range, range) && fits(it)
        });
        let id = candidates.max_by_key(|id| self.registrations[*id].used_at)?;
        self.observe(id).ok().map(|()| id)
    }

    /// A call that began at `since` has given the window this memory. A stack need not register it,
    /// and so it is held only if a registration of it was used during that call.
    pub(crate) fn hold_window(
        &mut self,
        window: u32,
        range: Range<usize>,
        since: u64,
    ) -> Option<()> {
        let piece = (window, range.start);
        self.forget_piece(piece);
        let id = self.find_held(&range, |it| it.used_at > since)?;
        self.holds.windows.insert(piece, Hold { id, range });
        self.holds.windows_by_registration.insert((id, piece));
        Some(())
    }

    fn forget_piece(&mut self, piece: Piece) -> Option<Hold> {
        let hold = self.holds.windows.remove(&piece)?;
        self.holds.windows_by_registration.remove(&(hold.id, piece));
        self.holds.doubted.remove(&piece);
        Some(hold)
    }

    fn release_pieces(&mut self, pieces: Vec<Piece>) {
        for piece in pieces {
            if let Some(hold) = self.forget_piece(piece) {
                self.review(&hold, Moment::AfterUse);
            }
        }
    }

    pub(crate) fn release_window(&mut self, window: u32, starts: RangeInclusive<usize>) {
        self.take_in_events();
        let pieces = (window, *starts.start())..=(window, *starts.end());
        self.release_pieces(self.holds.windows.range(pieces).map(|it| *it.0).collect());
    }

    /// The registration is ending, as in `MPI_Finalize`, under any windows that were not freed.
    pub(super) fn release_windows_on(&mut self, id: Id) {
        if self.registrations.get(id).is_some_and(|it| it.is_observed) {
            let pieces = self.holds.windows_on(id);
            if !pieces.is_empty() {
                self.take_in_events();
                self.release_pieces(pieces);
            }
        }
    }

    /// Peers are about to use the window.
    pub(crate) fn review_window(&mut self, window: u32) {
        self.take_in_events();
        let doubted = self.holds.doubted.range((window, 0)..=(window, usize::MAX));
        for piece in doubted.copied().collect::<Vec<_>>() {
            let hold = self.holds.windows[&piece].clone();
            if self.review(&hold, Moment::BeforeUse) {
                self.holds.doubted.remove(&piece);
            }
        }
    }

    /// A call of `ucp_mem_map` that began at `since` has given this handle.
    pub(crate) fn hold_mapping(
        &mut self,
        handle: usize,
        range: Range<usize>,
        since: u64,
    ) -> Option<()> {
        let id = self.find_held(&range, |it| it.used_at > since || it.is_cached())?;
        match self.holds.mappings.entry(handle) {
            Entry::Occupied(known) if known.get().0.id == id => {
                // An unmap will not say which of them it ends, so only what they share is sure.
                let (hold, count) = known.into_mut();
                (hold.range, *count) = (overlap(&hold.range, &range), *count + 1);
            }
            entry => _ = entry.insert_entry((Hold { id, range }, 1)),
        }
        Some(())
    }

    pub(crate) fn release_mapping(&mut self, handle: usize) -> Option<()> {
        self.take_in_events();
        let (hold, count) = self.holds.mappings.remove(&handle)?;
        if !self.registrations.get(hold.id)?.reports.is_empty() {
            self.review(&hold, Moment::AfterUse);
        }
        if count > 1 {
            self.holds.mappings.insert(handle, (hold, count - 1));
        }
        Some(())
    }

    /// We see neither a peer's use of a key nor every way of posting. So a registration that has no
    /// adapter counts as held for as long as it is open.
    pub(super) fn review_foreign(&mut self, id: Id) {
        let registration = &self.registrations[id];
        if let Kind::Foreign {
            may_linger: false, ..
        } = registration.kind
        {
            let range = registration.range.clone();
            self.take_in_events();
            self.review(&Hold { id, range }, Moment::AfterUse);
        }
    }

    pub(crate) fn review_all_holds(&mut self) {
        self.take_in_events();
        for id in self.registrations.keys().collect::<Vec<_>>() {
            self.review_foreign(id);
        }
        let mappings = self.holds.mappings.values().map(|(hold, _)| hold);
        for hold in self
            .holds
            .windows
            .values()
            .chain(mappings)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.review(&hold, Moment::AfterUse);
        }
    }

    /// Returns whether the matter is closed, until the next report.
    fn review(&mut self, hold: &Hold, moment: Moment) -> bool {
        let Some(registration) = self
            .registrations
            .get_mut(hold.id)
            .filter(|it| it.holds_pages())
        else {
            return true;
        };
        // A window and the mapping beneath it are one loss.
        if hold.range.is_empty() || !overlap(&registration.told, &hold.range).is_empty() {
            return true;
        }
        let Some(finding) = registration.examine(&hold.range, moment) else {
            // Memory that is not mapped now may be mapped again.
            let is_open = |(range, _): &(Range<_>, _)| !overlap(range, &hold.range).is_empty();
            return !registration.reports.iter().any(is_open);
        };
        if finding.is_certain {
            let range = overlap(&finding.range, &hold.range);
            registration.told = range.clone();
            self.holds.findings.push(Finding { range, ..finding });
        }
        true
    }

    #[inline]
    pub(crate) fn take_findings(&mut self) -> Option<Vec<Finding>> {
        (!self.holds.findings.is_empty()).then(|| mem::take(&mut self.holds.findings))
    }
}
