// SPDX-License-Identifier: BSD-2-Clause

//! `ummunotify audit`: leaves a stack's own monitor in charge, and reports the cache hits that it
//! serves from pages that have been replaced.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ummunotify::Error;
use ummunotify_job::notices::{Hit, Notice, Replaced};

use super::call_site;
use crate::{
    ledger::{self, Count, Finding, Id, Ledger, Stack},
    process::{
        heap,
        lock::{Lock, PerProcess},
        this_thread, voice,
    },
};

/// Call sites beyond this many are only counted.
const MOST_SITES: usize = 100;

struct Totals {
    saw_a_lookup: AtomicBool,
    hits: Count,
    stale: Count,
    suspect: Count,
}

static TOTALS: [Totals; Stack::ALL.len()] = [const {
    Totals {
        saw_a_lookup: AtomicBool::new(false),
        hits: Count::new(),
        stale: Count::new(),
        suspect: Count::new(),
    }
}; Stack::ALL.len()];

/// A hit that was not fine.
struct Fault {
    stack: Stack,
    finding: Finding,
    site: String,
}

#[derive(Default)]
struct Faults {
    /// The suspect and the stale hits of each stack and call site.
    sites: BTreeMap<(&'static str, String), [u64; 2]>,
    /// By thread.
    held_back: BTreeMap<usize, Fault>,
}

// SAFETY: Zeroes are a `None`.
static FAULTS: PerProcess<Lock<Option<Box<Faults>>>> = unsafe { PerProcess::new() };
static HAS_MET_A_PIN: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

fn with_faults<T>(work: impl FnOnce(&mut Option<Box<Faults>>) -> Option<T>) -> Option<T> {
    if heap::is_interrupted() {
        return None;
    }
    work(&mut *FAULTS.for_writing().lock(None)?)
}

pub(crate) fn note_pin() {
    HAS_MET_A_PIN.store(true, Relaxed);
}

pub(crate) fn has_met_a_pin() -> bool {
    HAS_MET_A_PIN.load(Relaxed)
}

/// Whether the rank has said that it could not open the device.
pub(crate) fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Says, once, why a registration could not be watched.
pub(crate) fn admit(error: &Error) {
    static IS_INCOMPLETE: AtomicBool = AtomicBool::new(false);
    let reason = || error.to_string();
    if matches!(error, Error::Open(_) | Error::Outdated) {
        if !HAS_FAILED.swap(true, Relaxed) {
            voice::say(|| Notice::Unaudited { reason: reason() });
        }
    } else if !IS_INCOMPLETE.swap(true, Relaxed) {
        voice::say(|| Notice::Incomplete { reason: reason() });
    }
}

pub(crate) fn note_lookup(stack: Stack) {
    TOTALS[stack as usize].saw_a_lookup.store(true, Relaxed);
}

fn fault(stack: Stack, finding: Finding, range: Range<usize>) -> Fault {
    let (finding, site) = (Finding { range, ..finding }, call_site::find());
    Fault {
        stack,
        finding,
        site,
    }
}

/// Counts a hit on the registration that `find` gives, and reports it unless it is fine.
pub(crate) fn judge(stack: Stack, range: Range<usize>, find: impl FnOnce(&Ledger) -> Option<Id>) {
    if let Some(finding) = ledger::with(|ledger| ledger.examine_hit(find(ledger)?, &range)) {
        count(stack, range, finding);
    }
}

pub(super) fn count(stack: Stack, range: Range<usize>, finding: Option<Finding>) {
    TOTALS[stack as usize].hits.add();
    if let Some(finding) = finding {
        report(fault(stack, finding, range));
    }
}

/// Like [`judge`], for a lookup that shows its address and no length, and whose caller may yet
/// refuse what it found. So a fault is held back until [`settle`]. Beyond its first byte, the hit
/// is only suspect.
pub(crate) fn judge_search(stack: Stack, name: usize, rest: Range<usize>) {
    let first = rest.start..rest.start + 1;
    let Some(finding) = ledger::with(|ledger| {
        let id = ledger.named(name)?;
        let finding = ledger.examine_hit(id, &first)?.map(|it| (it, first));
        let doubt = |it| {
            (
                Finding {
                    is_certain: false,
                    ..it
                },
                rest.clone(),
            )
        };
        Some(finding.or_else(|| ledger.examine_hit(id, &rest)?.map(doubt)))
    }) else {
        return;
    };
    TOTALS[stack as usize].hits.add();
    if let Some((finding, range)) = finding {
        let fault = fault(stack, finding, range);
        with_faults(|it| {
            it.get_or_insert_default()
                .held_back
                .insert(this_thread(), fault)
        });
    }
}

/// This thread has gone on to another lookup. If that `retries` the address, the last was no hit.
pub(crate) fn settle(retries: Option<usize>) {
    let fault = with_faults(|it| it.as_mut()?.held_back.remove(&this_thread()));
    if let Some(fault) = fault.filter(|it| Some(it.finding.range.start) != retries) {
        report(fault);
    }
}

/// Says so if it is the first of its kind at its call site, and counts it.
fn report(
    Fault {
        stack,
        finding,
        site,
    }: Fault,
) {
    let totals = &TOTALS[stack as usize];
    let kind = usize::from(finding.is_certain);
    [&totals.suspect, &totals.stale][kind].add();
    let at_site = with_faults(|faults| {
        let (sites, key) = (
            &mut faults.get_or_insert_default().sites,
            (stack.name(), site.clone()),
        );
        if sites.len() < MOST_SITES {
            sites.entry(key.clone()).or_default();
        }
        let count = &mut sites.get_mut(&key)?[kind];
        *count += 1;
        Some(*count)
    });
    if at_site == Some(1) {
        let memory = Replaced::new(&finding.range, finding.causes);
        let hit = Hit {
            memory,
            stack: stack.name().into(),
            site,
        };
        voice::say(|| [Notice::Suspect, Notice::Stale][kind](hit));
    }
}

/// The counts of each call site that had more than it said, and then the totals. A count of no
/// stale hits would pass for a clean bill of health, so a stack in which nothing was seen has none.
pub(crate) fn summarise() -> Vec<Notice> {
    while let Some((_, fault)) = with_faults(|it| it.as_mut()?.held_back.pop_first()) {
        report(fault);
    }
    let mut notices = Vec::new();
    for ((stack, site), [suspect, stale]) in with_faults(Option::take).unwrap_or_default().sites {
        if stale > 1 || suspect > 1 {
            notices.push(Notice::Repeated {
                stack: stack.into(),
                site,
                stale,
                suspect,
            });
        }
    }
    for (stack, totals) in Stack::ALL.into_iter().zip(&TOTALS) {
        if totals.saw_a_lookup.load(Relaxed) && stack.counts().watches.get() > 0 {
            notices.push(Notice::Audited {
                stack: stack.name().into(),
                hits: totals.hits.get(),
                stale: totals.stale.get(),
                suspect: totals.suspect.get(),
            });
        }
    }
    notices
}
