// SPDX-License-Identifier: BSD-2-Clause

//! Everything that a job can be told, as a sentence and as JSON.

use std::{fmt, ops::Range};

use serde_json::{Value, json};
use ummunotify::Causes;

/// A message. `Documentation/mpi.rst` lists the kinds and their fields.
#[allow(missing_docs)]
pub enum Notice<'a> {
    Active {
        stack: &'a str,
        watches: u64,
        checks: u64,
        invalidations: u64,
    },
    /// The stack's registrations are cached at libibverbs, for this reason.
    Beneath {
        stack: &'a str,
        reason: &'a str,
        hits: u64,
        misses: u64,
    },
    Uncached {
        stack: &'a str,
        reason: &'a str,
    },
    Unprotected(&'a str),
    Unneeded,
    /// The kernel reported memory whose registration the stack was using.
    InUse(Range<usize>, Causes),
    Overriding(&'a str),
    /// `--strict` ends the rank for this reason.
    Stopping(&'a Notice<'a>),
    Stale(Range<usize>, Causes),
    Suspect(Range<usize>, Causes),
    Audited {
        hits: u64,
        stale: u64,
        suspect: u64,
    },
    Incomplete(&'a str),
    Unaudited(&'a str),
}

impl Notice<'_> {
    /// The kind, and an object of the facts that go with it.
    pub(crate) fn facts(&self) -> (&'static str, Value) {
        let place = |range: &Range<usize>, causes: &Causes| {
            let address = format!("{:#x}", range.start);
            json!({"address": address, "length": range.len(), "cause": causes.to_string()})
        };
        match self {
            Self::Active {
                stack,
                watches,
                checks,
                invalidations,
            } => (
                "active",
                json!({
                    "stack": stack,
                    "watches": watches,
                    "checks": checks,
                    "invalidations": invalidations,
                }),
            ),
            Self::Beneath {
                stack,
                reason,
                hits,
                misses,
            } => (
                "beneath",
                json!({"stack": stack, "reason": reason, "hits": hits, "misses": misses}),
            ),
            Self::InUse(range, causes) => ("in-use", place(range, causes)),
            Self::Uncached { stack, reason } => {
                ("uncached", json!({"stack": stack, "reason": reason}))
            }
            Self::Unprotected(reason) => ("unprotected", json!({"reason": reason})),
            Self::Unneeded => ("unneeded", json!({})),
            Self::Overriding(setting) => ("overriding", json!({"setting": setting})),
            Self::Stopping(why) => ("stopping", json!({"reason": why.to_string()})),
            Self::Stale(range, causes) => ("stale", place(range, causes)),
            Self::Suspect(range, causes) => ("suspect", place(range, causes)),
            Self::Audited {
                hits,
                stale,
                suspect,
            } => (
                "audited",
                json!({"hits": hits, "stale": stale, "suspect": suspect}),
            ),
            Self::Incomplete(reason) => ("incomplete", json!({"reason": reason})),
            Self::Unaudited(reason) => ("unaudited", json!({"reason": reason})),
        }
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Active {
                stack,
                watches,
                checks,
                invalidations,
            } => write!(
                out,
                "{stack} active: {watches} watches, {checks} checks, {invalidations} invalidations"
            ),
            Self::Beneath {
                stack,
                reason,
                hits,
                misses,
            } => write!(
                out,
                "{stack} cached at libibverbs, because {reason}: {hits} hits, {misses} misses"
            ),
            Self::InUse(range, causes) => write!(
                out,
                "memory in use by a window or a transfer may have been replaced, and its data may \
                 be wrong: {} bytes at {:#x}, cause {causes}",
                range.len(),
                range.start
            ),
            Self::Uncached { stack, reason } => {
                write!(out, "{stack} runs without its registration cache: {reason}")
            }
            Self::Unprotected(reason) => write!(out, "unprotected: {reason}"),
            Self::Unneeded => write!(
                out,
                "no adapter was needed: no registration cache was in use"
            ),
            Self::Overriding(setting) => write!(out, "overriding {setting}"),
            Self::Stopping(why) => write!(out, "stopping, because of --strict: {why}"),
            Self::Stale(range, causes) | Self::Suspect(range, causes) => write!(
                out,
                "{} hit: {} bytes at {:#x}, cause {causes}",
                self.facts().0,
                range.len(),
                range.start
            ),
            Self::Audited {
                hits,
                stale,
                suspect,
            } => write!(
                out,
                "audit of libfabric's cache: {hits} hits, {stale} stale, {suspect} suspect"
            ),
            Self::Incomplete(reason) => write!(out, "the audit is incomplete: {reason}"),
            Self::Unaudited(reason) => write!(out, "nothing was audited: {reason}"),
        }
    }
}
