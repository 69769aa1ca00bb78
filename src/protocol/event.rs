// SPDX-License-Identifier: GPL-2.0

//! What an event says, and how invalidations merge into it.

use crate::uapi;

const HINT: u8 = uapi::UMMUNOTIFY_EVENT_FLAG_HINT as u8;
const MERGED: u8 = uapi::UMMUNOTIFY_EVENT_FLAG_MERGED as u8;
const CAUSES: u8 = !(HINT | MERGED);

/// A report keeps an event's flags in one byte, with the causes this many bits lower.
const CAUSE_SHIFT: u32 = 6;

const fn packed(cause: u32) -> u8 {
    assert!(cause >> CAUSE_SHIFT <= CAUSES as u32);
    (cause >> CAUSE_SHIFT) as u8
}

/// The addresses `start..end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Span {
    pub(crate) const EVERYTHING: Self = Self {
        start: 0,
        end: u64::MAX,
    };

    pub(crate) fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    fn intersection(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            end: self.end.min(other.end),
        }
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

/// Why a range was invalidated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Cause {
    Unmapped = packed(uapi::UMMUNOTIFY_CAUSE_UNMAPPED),
    Cleared = packed(uapi::UMMUNOTIFY_CAUSE_CLEARED),
    Device = packed(uapi::UMMUNOTIFY_CAUSE_DEVICE),
    Protection = packed(uapi::UMMUNOTIFY_CAUSE_PROTECTION),
    Gone = packed(uapi::UMMUNOTIFY_CAUSE_GONE),
    Other = packed(uapi::UMMUNOTIFY_CAUSE_OTHER),
}

impl Cause {
    pub(crate) const COUNT: usize = Self::Other.index() + 1;

    /// Its place in the order of the causes' bits.
    #[inline]
    pub(crate) const fn index(self) -> usize {
        ((self as u8).trailing_zeros() - (Self::Unmapped as u8).trailing_zeros()) as usize
    }

    /// Whether the addresses may have kept their mapping, and the mapping its pages.
    pub(crate) fn may_be_needless(self) -> bool {
        matches!(self, Self::Cleared | Self::Protection)
    }
}

/// Which rules a watch follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Classic,
    Extended,
    OneShot,
    /// An extended watch that a recheck may make valid again. It is always armed.
    Sealed,
}

/// The part of an event that invalidations change.
// Packed, so that a watch fits in a 128-byte slab object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed)]
pub(crate) struct Report {
    hint: Span,
    flags: u8,
}

impl Report {
    /// The report of a single invalidation of `watched`.
    pub(crate) fn new(kind: Kind, watched: Span, changed: Span, cause: Cause) -> Self {
        Self {
            hint: changed.intersection(watched),
            flags: match kind {
                Kind::Classic => HINT,
                _ => HINT | cause as u8,
            },
        }
    }

    /// A report that covers both. It equals `self` if `later` adds nothing, which makes it
    /// harmless to record one invalidation at both its start and its end.
    pub(crate) fn merge(self, later: Self, kind: Kind, watched: Span) -> Self {
        let new_causes = later.flags & CAUSES & !self.flags;
        if self.hint().contains(later.hint) && new_causes == 0 {
            return self;
        }
        match kind {
            Kind::Classic => Self {
                hint: watched,
                flags: 0,
            },
            _ => Self {
                hint: self.hint().hull(later.hint),
                flags: self.flags | new_causes | MERGED,
            },
        }
    }

    /// A report that covers this one, and that [condemns](Self::condemns) `watched`.
    pub(crate) fn widened(self, kind: Kind, watched: Span) -> Self {
        // Whatever happens to the watch from now on goes unseen, and may be more than protection.
        let cause = match self.flags & CAUSES == Cause::Protection as u8 {
            true => Cause::Other as u8,
            false => 0,
        };
        let whole = Self {
            hint: watched,
            flags: cause,
        };
        self.merge(whole, kind, watched)
    }

    /// Whether the report already tells its reader to drop all of `watched`. A reader may pass
    /// over a mere change of protection, so that alone condemns nothing.
    pub(crate) fn condemns(self, watched: Span) -> bool {
        self.hint().contains(watched) && self.flags & CAUSES != Cause::Protection as u8
    }

    pub(crate) fn hint(self) -> Span {
        self.hint
    }

    pub(crate) fn flags(self) -> u32 {
        u32::from(self.flags & !CAUSES) | (u32::from(self.flags & CAUSES) << CAUSE_SHIFT)
    }
}

/// A report, and the watch that it is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) cookie: u64,
    /// Tells the watch from a later one with the same cookie.
    pub(crate) token: u64,
    pub(crate) report: Report,
}
