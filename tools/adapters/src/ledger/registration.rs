// SPDX-License-Identifier: BSD-2-Clause

//! The one record of a registration.

use std::ops::Range;

use ummunotify::{Causes, Event, Verdict, Watch};

use super::stack::{Counts, Stack};
use crate::process::memory::{self, overlap};

/// Beyond this many, reports are merged.
const MOST_REPORTS: usize = 16;

slotmap::new_key_type! {
    pub(crate) struct Id;
}

/// Whose cache a registration is in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The stack's, which has an object for it at the address `name`, and says when that ends.
    /// `cache` is what the stack's adapter needs to evict it.
    Named { name: usize, cache: usize },
    /// libfabric's, which knows it by its range. It ends with its pin, as those below do.
    Imported,
    /// Ours at libibverbs.
    Shared {
        domain: usize,
        access: u32,
        users: usize,
    },
    /// None, though it is a stack's. It is recorded because it may turn out to be held.
    Plain,
    /// Perhaps that of a runtime which has no adapter. Its key is checked as work is posted.
    Foreign {
        /// A fresh key may be put in the place of its own.
        is_renewable: bool,
        /// Its runtime is known to keep it open after its pages have gone.
        may_linger: bool,
    },
}

impl Kind {
    /// Whether a cache will ask us to vouch for it, so that it must be watched before it is pinned.
    pub(crate) fn is_cacheable(self) -> bool {
        !matches!(self, Self::Plain | Self::Foreign { .. })
    }
}

/// Whether a lookup that passes the gate can find a registration.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Outside,
    /// The stack is putting it in its cache, and would overlook an eviction.
    Entering,
    Inside,
    /// The stack has been told to evict it.
    Leaving,
    /// UCX has queued its eviction, which an idle cache may put off for ever.
    Queued,
}

/// What libibverbs has registered.
#[derive(Clone, Copy)]
pub(crate) struct Pin {
    /// The address of the `struct ibv_mr`.
    pub(crate) region: usize,
    /// The address of its `struct ibv_context`.
    pub(crate) device: usize,
    /// The address of its `struct ibv_pd`.
    pub(crate) domain: usize,
    pub(crate) local_key: u32,
    pub(crate) remote_key: u32,
    /// What work requests call its first byte.
    pub(crate) address_for_keys: u64,
    pub(crate) is_writable: bool,
    /// It follows the process's pages, and holds none of them.
    pub(crate) is_on_demand: bool,
}

/// Pages that are not those that were pinned.
pub(crate) struct Finding {
    pub(crate) range: Range<usize>,
    pub(crate) causes: Causes,
    /// Otherwise the pages could not be compared.
    pub(crate) is_certain: bool,
}

pub(crate) struct Registration {
    pub(super) stack: Stack,
    pub(super) kind: Kind,
    pub(super) range: Range<usize>,
    pub(super) place: Place,
    pub(super) watch: Option<Watch>,
    pub(super) pin: Option<Pin>,
    /// It was pinned without libibverbs, for as long as it is cached.
    pub(super) has_unseen_pin: bool,
    /// Every pin of it is on demand, so it cannot go stale.
    pub(super) follows_pages: bool,
    /// How many of its bytes other threads have pinned.
    pub(super) pinned_in_chunks: usize,
    /// The thread that made it.
    pub(super) maker: usize,
    /// When it was last pinned, or found by a lookup that did not pass the gate.
    pub(super) used_at: u64,
    /// No cache may serve it again.
    pub(super) is_dead: bool,
    pub(super) is_loss_counted: bool,
    pub(super) wants_seal: bool,
    /// It had a valid watch and no pin when libibverbs was asked for one.
    pub(super) may_rewatch: bool,
    /// Someone wants to know what becomes of its pages, so its reports are kept.
    pub(super) is_observed: bool,
    /// What the kernel has reported, and has not since been found unchanged.
    pub(super) reports: Vec<(Range<usize>, Causes)>,
    /// What the job was last told had been replaced.
    pub(super) told: Range<usize>,
}

impl Registration {
    pub(super) fn counts(&self) -> &'static Counts {
        match self.kind {
            Kind::Shared { .. } => self.stack.counts_beneath(),
            _ => self.stack.counts(),
        }
    }

    pub(super) fn shuts_the_gate(&self) -> bool {
        self.place == Place::Entering || (self.is_dead && self.place != Place::Outside)
    }

    pub(super) fn awaits_eviction(&self) -> bool {
        self.is_dead && self.place == Place::Inside
    }

    pub(super) fn is_valid(&self) -> bool {
        !self.is_dead && self.watch.as_ref().is_some_and(Watch::is_valid)
    }

    pub(super) fn holds_pages(&self) -> bool {
        self.pin
            .map_or(self.has_unseen_pin, |pin| !pin.is_on_demand)
    }

    /// One that cannot be sealed is never kept through a report, and only its unmapping is certain.
    pub(super) fn seal(&self) -> bool {
        let is_writable = self.pin.is_none_or(|pin| pin.is_writable);
        let watch = self.watch.as_ref().filter(|_| self.holds_pages());
        watch.is_some_and(|watch| watch.seal(is_writable).is_ok())
    }

    /// Runs a recheck of the watch, and counts it if it revives that.
    pub(super) fn recheck(&self, recheck: impl FnOnce(&Watch) -> bool) -> bool {
        let Some(watch) = &self.watch else {
            return false;
        };
        let was_valid = watch.is_valid();
        let result = recheck(watch);
        if !was_valid && watch.is_valid() {
            self.counts().kept.add();
        }
        result
    }

    pub(super) fn note_report(&mut self, event: &Event) {
        let report = (event.hint.clone(), event.causes);
        let is_full = self.reports.len() == MOST_REPORTS;
        match self
            .reports
            .iter_mut()
            .find(|known| is_full || **known == report)
        {
            Some((range, causes)) => {
                *range = range.start.min(report.0.start)..range.end.max(report.0.end);
                *causes |= report.1;
            }
            None => self.reports.push(report),
        }
    }

    /// Whether it is certain that some page of `part` has gone.
    pub(super) fn has_lost(&self, part: &Range<usize>) -> bool {
        let is_reported = self
            .reports
            .iter()
            .any(|it| !overlap(&it.0, part).is_empty());
        let verdict = self
            .watch
            .as_ref()
            .filter(|_| is_reported)
            .map(|it| it.compare(part.clone()));
        matches!(verdict, Some(Verdict::Replaced | Verdict::Unmapped))
    }

    /// Whether `part` has other pages than were pinned.
    pub(super) fn examine(&mut self, part: &Range<usize>, moment: Moment) -> Option<Finding> {
        let (watch, mut worst) = (self.watch.as_ref()?, None::<Finding>);
        let part = overlap(&memory::pages_of(part), &self.range);
        self.reports.retain(|(reported, causes)| {
            let range = overlap(reported, &part);
            let runs = match moment {
                _ if range.is_empty() => return true,
                Moment::BeforeUse => vec![range.clone()],
                Moment::AfterUse => memory::resident_runs(&range),
            };
            let mut unchanged = 0;
            for run in runs {
                match watch.compare(run.clone()) {
                    Verdict::Unmapped => {}
                    Verdict::Same => unchanged += run.len(),
                    _ if worst.as_ref().is_some_and(|it| it.is_certain) => break,
                    verdict => {
                        let is_certain =
                            verdict == Verdict::Replaced || causes.contains(Causes::UNMAPPED);
                        worst = Some(Finding {
                            range,
                            causes: *causes,
                            is_certain,
                        });
                        break;
                    }
                }
            }
            unchanged < overlap(reported, &self.range).len()
        });
        worst
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Moment {
    /// Any page that was discarded counts, and is faulted in to be compared.
    BeforeUse,
    /// Freeing a buffer just before its deregistration is harmless. So only pages that are in
    /// memory again count.
    AfterUse,
}
