// SPDX-License-Identifier: GPL-2.0

//! The invalidations of one address space that have started and not yet ended.
//!
//! A watch that is made after an invalidation's start stays valid until its end, although its pages
//! can be replaced meanwhile. A seal must not list pages at such a time.
//!
//! The kernel gives a start and its end the same span, and has no other way to pair them. So
//! invalidations with equal spans stand for each other here.

use crate::protocol::event::Span;

/// How many spans are kept. It bounds the search, which is made under the spinlock.
pub(crate) const LISTED: usize = 32;

pub(super) struct InFlight {
    /// The first `listed` are in use.
    spans: [Span; LISTED],
    listed: usize,
    /// How many more there are. Any address may be in those.
    unlisted: usize,
}

impl InFlight {
    pub(super) fn new() -> Self {
        Self {
            spans: [Span::default(); LISTED],
            listed: 0,
            unlisted: 0,
        }
    }

    #[inline]
    pub(super) fn start(&mut self, span: Span) {
        if let Some(room) = self.spans.get_mut(self.listed) {
            *room = span;
            self.listed += 1;
        } else {
            self.unlisted = self.unlisted.saturating_add(1);
        }
    }

    /// Returns false if no such invalidation is known to have started.
    #[inline]
    pub(super) fn end(&mut self, span: Span) -> bool {
        if let Some([others @ .., last]) = self.spans.get_mut(..self.listed) {
            let last = *last;
            if last == span {
                self.listed -= 1;
                return true;
            }
            if let Some(ended) = others.iter_mut().find(|other| **other == span) {
                *ended = last;
                self.listed -= 1;
                return true;
            }
        }
        let is_known = self.unlisted != 0;
        self.unlisted = self.unlisted.saturating_sub(1);
        is_known
    }

    pub(super) fn may_overlap(&self, span: Span) -> bool {
        let mut listed = self.spans.iter().take(self.listed);
        self.unlisted != 0 || listed.any(|other| other.overlaps(span))
    }
}
