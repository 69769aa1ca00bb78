// SPDX-License-Identifier: BSD-2-Clause

//! How a stack fares worse than it should.

use std::sync::OnceLock;

use ummunotify_job::{notices::Notice, stacks::Stack};

use super::{process, voice};

enum Kind {
    Uncached,
    Unprotected,
}

/// The first that a stack met.
pub(super) struct Shortfall(OnceLock<(Kind, String)>);

impl Shortfall {
    pub(super) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(super) fn report_uncached(&self, stack: &Stack, reason: &str) {
        self.report(stack, || (Kind::Uncached, reason.into()));
    }

    pub(super) fn report_left_alone(&self, stack: &Stack, reason: &str) {
        let explain = || format!("{} keeps its own monitor: {reason}", stack.name);
        self.report(stack, || (Kind::Unprotected, explain()));
    }

    fn report(&self, stack: &Stack, shortfall: impl FnOnce() -> (Kind, String)) {
        if self.0.get().is_none() && self.0.set(shortfall()).is_ok() {
            process::note_use();
            self.notice(stack).inspect(voice::fall_short);
        }
    }

    pub(super) fn notice(&self, stack: &Stack) -> Option<Notice<'_>> {
        let stack = stack.name;
        Some(match self.0.get()? {
            (Kind::Uncached, reason) => Notice::Uncached { stack, reason },
            (Kind::Unprotected, reason) => Notice::Unprotected(reason),
        })
    }
}
