// SPDX-License-Identifier: BSD-2-Clause

//! How each stack is served, and what the rank says of that.

use std::{
    fmt::Display,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ummunotify_job::{notices::Notice, settings::KDREG2};

use crate::{
    ledger::{Count, Stack},
    process::{
        self,
        voice::{self, Reason},
    },
};

struct Status {
    has_cache: AtomicBool,
    why_uncached: Reason,
    why_left_alone: Reason,
    why_beneath: Reason,
    /// What became of the requests to the cache at libibverbs, by [`Outcome`].
    outcomes: [Count; 3],
}

static STATUS: [Status; Stack::ALL.len()] = [const {
    Status {
        has_cache: AtomicBool::new(false),
        why_uncached: Reason::new(),
        why_left_alone: Reason::new(),
        why_beneath: Reason::new(),
        outcomes: [const { Count::new() }; 3],
    }
}; Stack::ALL.len()];

static HAS_KDREG2: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Hit,
    Miss,
    PassedThrough,
}

pub(crate) fn note_kdreg2() {
    note_cache(Stack::Libfabric);
    HAS_KDREG2.store(true, Relaxed);
}

fn of(stack: Stack) -> &'static Status {
    &STATUS[stack as usize]
}

pub(crate) fn note_cache(stack: Stack) {
    process::note_use();
    voice::record_start();
    of(stack).has_cache.store(true, Relaxed);
}

/// Whether the stack has made a cache through us, which we serve or have said that we do not.
pub(crate) fn has_cache(stack: Stack) -> bool {
    of(stack).has_cache.load(Relaxed)
}

/// Says, once, that registrations go uncached.
pub(crate) fn report_uncached(stack: Stack, reason: impl Display) {
    report(stack, &of(stack).why_uncached, reason);
}

/// Says, once, that the stack's cache is left to the stack's own monitor.
pub(crate) fn report_left_alone(stack: Stack, reason: impl Display) {
    report(stack, &of(stack).why_left_alone, reason);
}

fn report(stack: Stack, slot: &Reason, reason: impl Display) {
    note_cache(stack);
    let status = of(stack);
    let is_first = status
        .why_uncached
        .get()
        .or(status.why_left_alone.get())
        .is_none();
    if is_first && slot.set(reason) {
        voice::fall_short(|| shortfall(stack).unwrap_or(Notice::Unneeded));
    }
}

fn shortfall(stack: Stack) -> Option<Notice> {
    let (status, name) = (of(stack), stack.name());
    if let Some(reason) = status.why_uncached.get() {
        return Some(Notice::Uncached {
            stack: name.into(),
            reason: reason.into(),
        });
    }
    let reason = format!(
        "{name} keeps its own monitor: {}",
        status.why_left_alone.get()?
    );
    Some(Notice::Unprotected { reason })
}

/// Counts a registration that the stack has asked the cache at libibverbs for.
pub(crate) fn count_beneath(stack: Stack, reason: &str, outcome: Outcome) {
    let status = of(stack);
    status.why_beneath.set(reason);
    status.outcomes[outcome as usize].add();
}

/// For `--report`. A cache that nothing was registered in has protected nothing, and nor has one
/// that is not `is_trusted`.
pub(crate) fn summarise(stack: Stack, is_trusted: bool) -> Vec<Notice> {
    if let Some(notice) = shortfall(stack) {
        return vec![notice];
    }
    let (status, counts, mut notices) = (of(stack), stack.counts(), Vec::new());
    if counts.watches.get() > 0 && is_trusted {
        notices.push(Notice::Active {
            stack: stack.name().into(),
            watches: counts.watches.get(),
            checks: counts.checks.get(),
            invalidations: counts.invalidations.get(),
            kept: counts.kept.get(),
        });
    }
    if stack == Stack::Libfabric && HAS_KDREG2.load(Relaxed) {
        notices.push(Notice::Delegated {
            stack: stack.name().into(),
            monitor: KDREG2.into(),
        });
    }
    if let Some(reason) = status.why_beneath.get() {
        let [hits, misses, uncached] = status.outcomes.each_ref().map(Count::get);
        notices.push(match hits == 0 && uncached > misses {
            true => Notice::Uncached {
                stack: stack.name().into(),
                reason: format!(
                    "{reason}, and {uncached} registrations could not be cached at libibverbs"
                ),
            },
            false => Notice::Beneath {
                stack: stack.name().into(),
                reason: reason.into(),
                hits,
                misses,
                kept: stack.counts_beneath().kept.get(),
                uncached,
            },
        });
    }
    notices
}
