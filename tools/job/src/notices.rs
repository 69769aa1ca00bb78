// SPDX-License-Identifier: BSD-2-Clause

//! Everything that a job can be told, as a sentence and as JSON.

use std::{fmt, ops::Range};

use serde_json::{Value, json};
use ummunotify::Causes;

/// A cache hit that an audit found fault with.
#[allow(missing_docs)]
pub struct Hit<'a> {
    pub stack: &'a str,
    pub range: Range<usize>,
    pub causes: Causes,
    /// Where the program called the stack.
    pub site: &'a str,
}

/// A message. `Documentation/mpi.rst` lists the kinds and their fields.
#[allow(missing_docs)]
pub enum Notice<'a> {
    Active {
        stack: &'a str,
        watches: u64,
        checks: u64,
        invalidations: u64,
        kept: u64,
    },
    /// The stack's registrations are cached at libibverbs, for this reason.
    Beneath {
        stack: &'a str,
        reason: &'a str,
        hits: u64,
        misses: u64,
        kept: u64,
    },
    Uncached {
        stack: &'a str,
        reason: &'a str,
    },
    Unprotected(&'a str),
    Unneeded,
    /// The pages behind a registration in use were replaced.
    InUse(Range<usize>, Causes),
    Overriding(&'a str),
    /// `--strict` ends the rank for this reason.
    Stopping(&'a Notice<'a>),
    Stale(Hit<'a>),
    Suspect(Hit<'a>),
    /// The counts of a call site.
    Repeated {
        stack: &'a str,
        site: &'a str,
        stale: u64,
        suspect: u64,
    },
    Audited {
        stack: &'a str,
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
        let accusation = |hit: &Hit| {
            let mut facts = place(&hit.range, &hit.causes);
            (facts["stack"], facts["site"]) = (hit.stack.into(), hit.site.into());
            facts
        };
        match self {
            Self::Active {
                stack,
                watches,
                checks,
                invalidations,
                kept,
            } => (
                "active",
                json!({
                    "stack": stack,
                    "watches": watches,
                    "checks": checks,
                    "invalidations": invalidations,
                    "kept": kept,
                }),
            ),
            Self::Beneath {
                stack,
                reason,
                hits,
                misses,
                kept,
            } => (
                "beneath",
                json!({
                    "stack": stack,
                    "reason": reason,
                    "hits": hits,
                    "misses": misses,
                    "kept": kept,
                }),
            ),
            Self::InUse(range, causes) => ("in-use", place(range, causes)),
            Self::Uncached { stack, reason } => {
                ("uncached", json!({"stack": stack, "reason": reason}))
            }
            Self::Unprotected(reason) => ("unprotected", json!({"reason": reason})),
            Self::Unneeded => ("unneeded", json!({})),
            Self::Overriding(setting) => ("overriding", json!({"setting": setting})),
            Self::Stopping(why) => ("stopping", json!({"reason": why.to_string()})),
            Self::Stale(hit) => ("stale", accusation(hit)),
            Self::Suspect(hit) => ("suspect", accusation(hit)),
            Self::Repeated {
                stack,
                site,
                stale,
                suspect,
            } => (
                "repeated",
                json!({"stack": stack, "site": site, "stale": stale, "suspect": suspect}),
            ),
            Self::Audited {
                stack,
                hits,
                stale,
                suspect,
            } => (
                "audited",
                json!({"stack": stack, "hits": hits, "stale": stale, "suspect": suspect}),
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
                kept,
            } => write!(
                out,
                "{stack} active: {watches} watches, {checks} checks, {invalidations} \
                 invalidations, {kept} kept by a recheck"
            ),
            Self::Beneath {
                stack,
                reason,
                hits,
                misses,
                kept,
            } => write!(
                out,
                "{stack} cached at libibverbs, because {reason}: {hits} hits, {misses} misses, \
                 {kept} kept by a recheck"
            ),
            Self::InUse(range, causes) => write!(
                out,
                "memory in use by a window or a transfer was replaced, so its data may be wrong: \
                 {} bytes at {:#x}, cause {causes}",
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
            Self::Stale(hit) | Self::Suspect(hit) => write!(
                out,
                "{} hit: {} bytes at {:#x}, cause {}, in {}'s cache, called from {}",
                self.facts().0,
                hit.range.len(),
                hit.range.start,
                hit.causes,
                hit.stack,
                hit.site.escape_debug()
            ),
            Self::Repeated {
                stack,
                site,
                stale,
                suspect,
            } => write!(
                out,
                "calls from {} had {stale} stale and {suspect} suspect hits in {stack}'s cache",
                site.escape_debug()
            ),
            Self::Audited {
                stack,
                hits,
                stale,
                suspect,
            } => write!(
                out,
                "audit of {stack}'s cache: {hits} hits, {stale} stale, {suspect} suspect"
            ),
            Self::Incomplete(reason) => write!(out, "the audit is incomplete: {reason}"),
            Self::Unaudited(reason) => write!(out, "nothing was audited: {reason}"),
        }
    }
}
