// SPDX-License-Identifier: BSD-2-Clause

//! A watch that is made after a pin, to tell later what became of the pin's pages.
//!
//! Unlike a cache's, it never has to vouch for anything. So it had better overlook a narrow race
//! than be invalidated by the pin itself, which can break copy-on-write.

use std::ops::Range;

use ummunotify::{Causes, Event, Monitor, Repeat, Verdict, Watch};

use super::{memory, pins::Pin};

/// Beyond this many, reports are merged.
const MOST_REPORTS: usize = 16;

pub(crate) struct Witness {
    watch: Watch,
    /// What the kernel has reported, and has not since been found unchanged.
    reports: Vec<(Range<usize>, Causes)>,
}

pub(crate) struct Finding {
    pub(crate) range: Range<usize>,
    pub(crate) causes: Causes,
    /// Otherwise the pages could not be compared.
    pub(crate) is_certain: bool,
}

impl Witness {
    pub(crate) fn new(monitor: &Monitor, pin: &Pin) -> ummunotify::Result<Self> {
        let watch = monitor.watch(pin.pages.clone(), Repeat::Always)?;
        // With no seal, only an unmapping is certain.
        let _ = watch.seal(pin.is_writable);
        let reports = Vec::new();
        Ok(Self { watch, reports })
    }

    pub(crate) fn id(&self) -> u64 {
        self.watch.id()
    }

    pub(crate) fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    pub(crate) fn note(&mut self, event: &Event) {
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

    /// Whether `part` has other pages than were pinned. This faults in what was reported of it.
    pub(crate) fn examine(&mut self, part: &Range<usize>) -> Option<Finding> {
        self.examine_runs(part, |reported| vec![reported.clone()])
    }

    /// The same, of the pages that are in memory. Memory that was freed and left alone has none.
    pub(crate) fn examine_resident(&mut self, part: &Range<usize>) -> Option<Finding> {
        self.examine_runs(part, memory::resident_runs)
    }

    fn examine_runs(
        &mut self,
        part: &Range<usize>,
        runs_of: impl Fn(&Range<usize>) -> Vec<Range<usize>>,
    ) -> Option<Finding> {
        let (watch, mut findings) = (&self.watch, Vec::new());
        self.reports.retain(|(reported, causes)| {
            let range = reported.start.max(part.start)..reported.end.min(part.end);
            let mut unchanged = 0;
            for run in (!range.is_empty())
                .then(|| runs_of(&range))
                .unwrap_or_default()
            {
                let was_unmapped = causes.contains(Causes::UNMAPPED);
                let is_certain = match watch.compare(run.clone()) {
                    Verdict::Unmapped => continue,
                    Verdict::Same => {
                        unchanged += run.len();
                        continue;
                    }
                    verdict => verdict == Verdict::Replaced || was_unmapped,
                };
                findings.push(Finding {
                    range: range.clone(),
                    causes: *causes,
                    is_certain,
                });
                break;
            }
            unchanged < reported.len()
        });
        findings.into_iter().max_by_key(|it| it.is_certain)
    }
}
