// SPDX-License-Identifier: BSD-2-Clause

//! Everything that a job can be told, as a sentence and as JSON.
//!
//! `Documentation/mpi.rst` gives the meaning of each kind and field. Logs outlive releases, so a
//! field that a stored message may lack has a default.

#![allow(missing_docs)]

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

/// A notice, with where and when it was given. This is one line of a log.
#[derive(Debug, Deserialize, Serialize)]
pub struct Message {
    /// First, so that every line starts with its kind.
    #[serde(flatten)]
    pub notice: Notice,
    pub rank: Option<u32>,
    pub pid: u32,
    pub host: Option<String>,
    pub job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// Seconds since 1970.
    pub time: Option<f64>,
}

/// Memory whose pages were replaced, and what did that.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Replaced {
    /// In hexadecimal.
    pub address: String,
    pub length: usize,
    pub cause: String,
}

impl Replaced {
    pub fn new(range: &Range<usize>, cause: impl fmt::Display) -> Self {
        Self {
            address: format!("{:#x}", range.start),
            length: range.len(),
            cause: cause.to_string(),
        }
    }
}

/// A cache hit that an audit found fault with.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Hit {
    #[serde(flatten)]
    pub memory: Replaced,
    #[serde(default = "first_audited_stack")]
    pub stack: String,
    /// Where the program called the stack.
    #[serde(default)]
    pub site: String,
}

/// An audit's messages named no stack while there was only this one.
fn first_audited_stack() -> String {
    "libfabric".into()
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "ummunotify", rename_all = "kebab-case")]
pub enum Notice {
    /// The site's prolog has prepared a task, which may or may not become a rank.
    Launched,
    OptedOut,
    /// The process has begun to use a stack, and will say `Finished` if it ends normally.
    Started,
    Finished,
    Active {
        stack: String,
        watches: u64,
        checks: u64,
        invalidations: u64,
        #[serde(default)]
        kept: u64,
    },
    /// The stack's registrations are cached at libibverbs.
    Beneath {
        stack: String,
        reason: String,
        hits: u64,
        misses: u64,
        #[serde(default)]
        kept: u64,
        /// Registrations that were passed through.
        #[serde(default)]
        uncached: u64,
    },
    /// The stack's cache is left to another monitor in the kernel.
    Delegated {
        stack: String,
        monitor: String,
    },
    /// The counts for runtimes that have no adapter.
    Watched {
        registrations: u64,
        stale: u64,
        renewed: u64,
    },
    /// Such a runtime has posted work with a key whose pages were replaced.
    StaleKey {
        #[serde(flatten)]
        memory: Replaced,
        site: String,
    },
    Uncached {
        stack: String,
        reason: String,
    },
    Unprotected {
        reason: String,
    },
    Unneeded,
    /// The pages behind held memory were replaced.
    InUse(Replaced),
    Overriding {
        setting: String,
    },
    /// A switch's value is neither yes nor no.
    Invalid {
        setting: String,
        taken_as: bool,
    },
    /// `--strict` ends the rank.
    Stopping {
        reason: String,
    },
    Stale(Hit),
    Suspect(Hit),
    /// The counts of a call site.
    Repeated {
        stack: String,
        site: String,
        stale: u64,
        suspect: u64,
    },
    Audited {
        #[serde(default = "first_audited_stack")]
        stack: String,
        hits: u64,
        stale: u64,
        suspect: u64,
    },
    Incomplete {
        reason: String,
    },
    Unaudited {
        reason: String,
    },
    /// The log did not take a message.
    Unlogged {
        reason: String,
    },
}

/// How the sentence of [`Notice::StaleKey`] begins.
pub const STALE_KEY: &str = "work was posted with a key whose pages were replaced";

/// How the sentence of [`Notice::InUse`] begins. Under `--strict` it is the reason for stopping.
pub const IN_USE: &str = "memory in use by a window or a transfer was replaced";

impl Notice {
    /// What `--strict` says in this notice's place.
    #[must_use]
    pub fn stopping(&self) -> Self {
        let reason = self.to_string();
        Self::Stopping { reason }
    }
}

impl fmt::Display for Replaced {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (length, address, cause) = (self.length, &self.address, &self.cause);
        write!(out, "{length} bytes at {address}, cause {cause}")
    }
}

impl fmt::Display for Hit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (memory, stack, site) = (&self.memory, &self.stack, self.site.escape_debug());
        write!(out, "{memory}, in {stack}'s cache, called from {site}")
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Launched => write!(out, "launched under the site's default"),
            Self::OptedOut => write!(out, "opted out"),
            Self::Started => write!(out, "started to use a stack"),
            Self::Finished => write!(out, "finished"),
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
                uncached,
            } => {
                write!(
                    out,
                    "{stack} cached at libibverbs, because {reason}: {hits} hits, {misses} misses, "
                )?;
                if *uncached > 0 {
                    write!(out, "{uncached} passed through uncached, ")?;
                }
                write!(out, "{kept} kept by a recheck")
            }
            Self::Delegated { stack, monitor } => write!(out, "{stack} is protected by {monitor}"),
            Self::Watched {
                registrations,
                stale,
                renewed,
            } => write!(
                out,
                "watched {registrations} registrations that have no adapter: {stale} posts had a \
                 stale key, and {renewed} got a fresh one"
            ),
            Self::StaleKey { memory, site } => write!(
                out,
                "{STALE_KEY}, so its data is wrong: {memory}, called from {}",
                site.escape_debug()
            ),
            Self::InUse(memory) => write!(out, "{IN_USE}, so its data may be wrong: {memory}"),
            Self::Uncached { stack, reason } => {
                write!(out, "{stack} runs without its registration cache: {reason}")
            }
            Self::Unprotected { reason } => write!(out, "unprotected: {reason}"),
            Self::Unneeded => write!(
                out,
                "no adapter was needed: no registration cache was in use"
            ),
            Self::Overriding { setting } => write!(out, "overriding {setting}"),
            Self::Invalid { setting, taken_as } => write!(
                out,
                "{} is neither yes nor no, and is taken as {}; use 1 or 0",
                setting.escape_debug(),
                if *taken_as { "yes" } else { "no" }
            ),
            Self::Stopping { reason } => write!(out, "stopping, because of --strict: {reason}"),
            Self::Stale(hit) => write!(out, "stale hit: {hit}"),
            Self::Suspect(hit) => write!(out, "suspect hit: {hit}"),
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
            Self::Incomplete { reason } => write!(out, "the audit is incomplete: {reason}"),
            Self::Unaudited { reason } => write!(out, "nothing was audited: {reason}"),
            Self::Unlogged { reason } => out.write_str(reason),
        }
    }
}
