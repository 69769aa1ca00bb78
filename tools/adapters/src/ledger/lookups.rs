// SPDX-License-Identifier: BSD-2-Clause

//! What the stacks' caches ask of the ledger, while their gates are shut.

use std::ops::Range;

use ummunotify::Watch;

use super::{
    Ledger,
    registration::{Finding, Id, Kind, Moment, Place},
    stack::Stack,
    tick, update,
};
use crate::process::memory::covers;

/// A call that listens can be left by an exception, and then never says that it has ended.
const PATIENCE: usize = 4096;

/// A registration that its stack has to evict.
pub(crate) struct Dead {
    pub(crate) id: Id,
    pub(crate) cache: usize,
    /// The address to evict it by. Its neighbours, which may share its ends, are spared.
    pub(crate) middle: usize,
}

/// Keeps the gates shut until [`stop_listening`], so that each lookup marks what it finds as used.
pub(crate) fn listen() {
    update(|ledger| (ledger.listeners, ledger.patience) = (ledger.listeners + 1, PATIENCE));
}

pub(crate) fn stop_listening() {
    update(|ledger| ledger.listeners = ledger.listeners.saturating_sub(1));
}

impl Ledger {
    pub(crate) fn named(&self, name: usize) -> Option<Id> {
        self.by_name.get(&name).copied()
    }

    /// Whether the registration that a lookup has found may be used.
    pub(crate) fn check(&mut self, id: Id) -> bool {
        self.take_in_events();
        self.note_use(id);
        let registration = &self.registrations[id];
        registration.counts().checks.add();
        let is_usable = !registration.is_dead && registration.recheck(Watch::recheck);
        if !is_usable {
            self.kill(id);
        }
        is_usable
    }

    fn note_use(&mut self, id: Id) {
        self.change(id, |registration| registration.used_at = tick());
        self.patience = self.patience.saturating_sub(1);
        if self.patience == 0 {
            self.listeners = 0;
        }
    }

    pub(crate) fn set_place(&mut self, id: Id, place: Place) {
        self.change(id, |registration| registration.place = place);
    }

    /// The stack has made the registration, and pins no more for it.
    pub(crate) fn finish(&mut self, id: Id, place: Place) {
        let registration = &self.registrations[id];
        self.stop_awaiting(id, registration.maker, registration.stack);
        self.set_place(id, place);
    }

    pub(crate) fn next_to_evict(&mut self, stack: Stack) -> Option<Dead> {
        self.take_in_events();
        while let Some(id) = self.unevicted[stack as usize].pop() {
            if let Some(dead) = self.registrations.get(id).filter(|it| it.awaits_eviction()) {
                let middle = dead.range.start + dead.range.len() / 2;
                let cache = match dead.kind {
                    Kind::Named { cache, .. } => cache,
                    _ => 0,
                };
                self.set_place(id, Place::Leaving);
                return Some(Dead { id, cache, middle });
            }
        }
        None
    }

    /// The stack has taken the order to evict it.
    pub(crate) fn note_evicted(&mut self, id: Id) {
        match self.registrations.get(id) {
            Some(registration) if registration.has_unseen_pin => _ = self.end(id),
            Some(registration) if registration.place != Place::Leaving => {}
            Some(registration) if registration.stack == Stack::Ucx => {
                self.set_place(id, Place::Queued)
            }
            _ => self.set_place(id, Place::Outside),
        }
    }

    /// What is wrong with a hit on `range`. The outer `None` is for no way to tell.
    pub(crate) fn examine_hit(&mut self, id: Id, range: &Range<usize>) -> Option<Option<Finding>> {
        self.take_in_events();
        self.note_use(id);
        let registration = &mut self.registrations[id];
        let can_tell = registration.watch.is_some() && registration.holds_pages();
        (can_tell && covers(&registration.range, range))
            .then(|| registration.examine(range, Moment::BeforeUse))
    }
}
