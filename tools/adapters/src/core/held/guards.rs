// SPDX-License-Identifier: BSD-2-Clause

//! The guards of one process, and what it is told of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use ummunotify::{Causes, Monitor, Repeat, Watch};
use ummunotify_job::notices::Notice;

use super::counts::Mark;
use crate::core::{
    memory,
    pins::{self, Pin},
    process, voice,
    witness::{Finding, Witness},
};

/// At this many guards, those with no hold are dropped.
const MOST_GUARDS: usize = 1 << 17;
/// A rank that loses its windows at every step does not flood the job's output.
const MOST_NOTICES: u32 = 10;

pub(super) struct Guard {
    range: Range<usize>,
    witness: Witness,
    /// A window's watch on the page below, which shows where an invalidation began.
    below: Option<Watch>,
    /// What the page below has suffered together with the range.
    shared_causes: Option<Causes>,
    pub(super) is_told: bool,
}

impl Guard {
    /// Whether `cause` has left the page below alone. Only a window's guard can tell.
    pub(super) fn spared_the_page_below(&self, cause: Causes) -> bool {
        self.below.is_some() && !self.shared_causes.is_some_and(|it| it.contains(cause))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holder {
    Window,
    Handle,
}

#[derive(Default)]
pub(super) struct Guards {
    pub(super) by_mark: BTreeMap<Mark, Guard>,
    by_watch: BTreeMap<u64, Mark>,
    by_watch_below: BTreeMap<u64, Mark>,
    by_start: BTreeSet<(usize, Mark)>,
    /// Held, and reported.
    pub(super) doubted: BTreeSet<Mark>,
    /// How many guards were left when the idle ones were last dropped.
    survivors: usize,
    notices: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    BeforeUse,
    Other,
}

impl Guards {
    pub(super) fn take_in_events(&mut self, monitor: &Monitor) {
        let mut events = Vec::new();
        // What could not be read stays pending, and so keeps the gate shut.
        let _ = monitor.has_events().then(|| monitor.drain(&mut events));
        for event in &events {
            let Some(&mark) = self.by_watch.get(&event.id) else {
                continue;
            };
            mark.set_fresh(false);
            let Some(Guard { witness, .. }) = self.by_mark.get_mut(&mark) else {
                continue;
            };
            // An idle guard stays through one report that may be needless.
            let may_stay = event.causes == Causes::CLEARED && !witness.has_reports();
            witness.note(event);
            if mark.is_held() {
                self.doubted.insert(mark);
            }
            if !may_stay {
                self.drop_if_idle(mark);
            }
        }
        for event in &events {
            let mark = self.by_watch_below.get(&event.id);
            let guard = mark.and_then(|mark| self.by_mark.get_mut(mark));
            if let Some(guard) = guard.filter(|guard| guard.witness.has_reports()) {
                *guard.shared_causes.get_or_insert(event.causes) |= event.causes;
            }
        }
    }

    pub(super) fn drop_if_idle(&mut self, mark: Mark) {
        if mark.leave() {
            self.remove(mark);
        }
    }

    fn remove(&mut self, mark: Mark) {
        self.doubted.remove(&mark);
        if let Some(guard) = self.by_mark.remove(&mark) {
            self.by_watch.remove(&guard.witness.id());
            self.by_start.remove(&(guard.range.start, mark));
            guard.below.map(|it| self.by_watch_below.remove(&it.id()));
        }
    }

    /// Drops the guards, held or not, whose memory is no longer pinned.
    pub(super) fn drop_unpinned(&mut self) {
        let is_unpinned = |(_, guard): &(&Mark, &Guard)| pins::covering(&guard.range).is_none();
        let unpinned = self.by_mark.iter().filter(is_unpinned);
        for mark in unpinned.map(|(mark, _)| *mark).collect::<Vec<_>>() {
            while mark.let_go(true) {}
            self.drop_if_idle(mark);
        }
    }

    pub(super) fn add(
        &mut self,
        monitor: &Monitor,
        mark: Mark,
        range: Range<usize>,
        pin: &Pin,
        holder: Holder,
    ) -> Option<()> {
        if self.by_mark.len() >= MOST_GUARDS.max(2 * self.survivors) {
            let all: Vec<_> = self.by_mark.keys().copied().collect();
            all.into_iter().for_each(|mark| self.drop_if_idle(mark));
            self.survivors = self.by_mark.len();
        }
        let pages = memory::pages_of(&range);
        let watch_below = || {
            monitor
                .watch(pages.start.checked_sub(1)?..pages.start, Repeat::Always)
                .ok()
        };
        let below = (holder == Holder::Window).then(watch_below).flatten();
        let witness = Witness::new(monitor, &Pin { pages, ..*pin }).ok()?;
        mark.enter().then_some(())?;
        self.remove(mark);
        self.by_watch.insert(witness.id(), mark);
        self.by_start.insert((range.start, mark));
        self.by_watch_below
            .extend(below.as_ref().map(|watch| (watch.id(), mark)));
        let guard = Guard {
            range,
            witness,
            below,
            shared_causes: None,
            is_told: false,
        };
        self.by_mark.insert(mark, guard);
        mark.set_fresh(true);
        Some(())
    }

    /// Makes an idle guard fresh, if its range still has the pages of its seal.
    pub(super) fn revive(&mut self, mark: Mark) {
        if let Some(guard) = self.by_mark.get_mut(&mark).filter(|it| !it.is_told) {
            guard.witness.examine(&memory::pages_of(&guard.range));
            if !guard.witness.has_reports() {
                guard.shared_causes = None;
                mark.set_fresh(true);
            }
        }
    }

    pub(super) fn review(&mut self, mark: Mark, moment: Moment) {
        // What befalls an idle guard's memory is nobody's loss.
        if !mark.is_held() {
            self.doubted.remove(&mark);
            return;
        }
        let Some(guard) = self.by_mark.get_mut(&mark).filter(|it| !it.is_told) else {
            return;
        };
        let finding = match moment {
            Moment::BeforeUse => guard.witness.examine(&memory::pages_of(&guard.range)),
            Moment::Other => guard
                .witness
                .examine_resident(&memory::pages_of(&guard.range)),
        };
        let finding = finding.filter(|finding| finding.is_certain);
        guard.is_told = finding.is_some();
        if guard.is_told || !guard.witness.has_reports() {
            guard.shared_causes.take_if(|_| !guard.is_told);
            mark.set_fresh(!guard.is_told);
            self.doubted.remove(&mark);
        }
        if let Some(Finding { range, causes, .. }) = finding {
            let range = range.start.max(guard.range.start)..range.end.min(guard.range.end);
            self.tell(&Notice::InUse(range, causes));
        }
    }

    fn tell(&mut self, notice: &Notice) {
        self.notices += 1;
        match self.notices <= MOST_NOTICES {
            true if process::is_audited() => voice::say(notice),
            true => voice::fall_short(notice),
            false => {}
        }
    }

    pub(super) fn review_all(&mut self) {
        for mark in self.doubted.clone() {
            self.review(mark, Moment::Other);
        }
    }

    pub(super) fn any_held_starts_in(&self, range: Range<usize>) -> bool {
        let mut starting = self
            .by_start
            .range((range.start, Mark::LEAST)..(range.end, Mark::LEAST));
        starting.any(|(_, mark)| mark.is_held())
    }

    pub(super) fn containing(&self, page: usize) -> Option<(Mark, &Guard)> {
        let has_it = |guard: &Guard| memory::pages_of(&guard.range).contains(&page);
        let mut held = self.by_mark.iter().filter(|(mark, _)| mark.is_held());
        held.find_map(|(mark, guard)| has_it(guard).then_some((*mark, guard)))
    }
}
