// SPDX-License-Identifier: GPL-2.0

//! Interval trees with a walk that can pause, and a memory of where they hold nothing.
//!
//! C header: `include/linux/interval_tree.h`

use core::ptr::{null_mut, NonNull};

use super::backend::tree;
use crate::protocol::event::Span;

// The interval tree stores addresses as `unsigned long`.
const _: () = assert!(usize::BITS == u64::BITS);

pub(super) type Interval = tree::interval_tree_node;

/// Which tree an interval is in. A walk can leave out the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    First,
    Second,
}

/// # Invariants
///
/// `root` is a valid tree of live intervals. `next` is null or one of them, and overlaps the span
/// that is being walked.
struct Tree {
    root: tree::rb_root_cached,
    next: *mut Interval,
}

impl Tree {
    fn new() -> Self {
        Self {
            root: Default::default(),
            next: null_mut(),
        }
    }

    /// Makes `next` the first interval that overlaps `span`. If there is none, narrows `gap` to the
    /// room around `span`. `interval_tree_iter_first()` would take a second descent for that.
    #[inline]
    fn search(&mut self, span: Span, gap: &mut Span) {
        let mut next = self.root.rb_root.rb_node.cast::<Interval>();
        // SAFETY: By the invariants each link is null or starts a live interval.
        while let Some(node) = unsafe { next.as_ref() } {
            let left = node.rb.rb_left.cast::<Interval>();
            if node.start as u64 >= span.end {
                gap.end = gap.end.min(node.start as u64);
                next = left;
                continue;
            }
            // This node and its left subtree start before the span ends, so they overlap it unless
            // they end before it starts.
            // SAFETY: As above.
            let left_last = unsafe { left.as_ref() }.map(|left| left.__subtree_last as u64);
            if left_last.is_some_and(|last| last >= span.start) {
                next = left;
            } else if node.last as u64 >= span.start {
                break;
            } else {
                let last = left_last.unwrap_or(0).max(node.last as u64);
                gap.start = gap.start.max(last + 1);
                next = node.rb.rb_right.cast();
            }
        }
        self.next = next;
    }

    #[inline]
    fn step(&mut self, span: Span) -> Option<NonNull<Interval>> {
        let interval = NonNull::new(self.next)?;
        let (start, last) = (span.start as usize, span.end as usize - 1);
        // SAFETY: By the invariants `next` is in a valid tree, and overlaps that range.
        self.next = unsafe { tree::interval_tree_iter_next(self.next, start, last) };
        Some(interval)
    }
}

/// The intervals that overlap a walk's span, apart from those that it has yet to give.
#[derive(Clone, Copy, PartialEq)]
enum Behind {
    Nothing,
    Only(*mut Interval),
    Unknown,
}

/// # Invariants
///
/// No interval overlaps `gap`. The trees' walks are of `walked`, and `behind` is true of that.
pub(super) struct Intervals {
    first: Tree,
    second: Tree,
    gap: Span,
    walked: Span,
    behind: Behind,
}

impl Intervals {
    pub(super) fn new() -> Self {
        // INVARIANT: There are no intervals.
        Self {
            first: Tree::new(),
            second: Tree::new(),
            gap: Span::default(),
            walked: Span::default(),
            behind: Behind::Unknown,
        }
    }

    /// # Safety
    ///
    /// `interval` is in no tree. Until it is removed it stays live and in place, and only this
    /// type changes it.
    pub(super) unsafe fn insert(&mut self, interval: *mut Interval, lane: Lane) {
        // SAFETY: The caller vouches that it is live.
        let (start, last) = unsafe { ((*interval).start as u64, (*interval).last as u64) };
        if start < self.gap.end && self.gap.start <= last {
            // INVARIANT: Nothing overlaps an empty gap.
            self.gap = Span::default();
        }
        self.behind = Behind::Unknown;
        // SAFETY: The caller vouches for the interval, and by its invariants the tree is valid.
        unsafe { tree::interval_tree_insert(interval, &mut self.tree(lane).root) };
    }

    /// # Safety
    ///
    /// `interval` is in the tree of `lane`.
    pub(super) unsafe fn remove(&mut self, interval: *mut Interval, lane: Lane) {
        if self.behind == Behind::Only(interval) {
            self.behind = Behind::Nothing;
        }
        let walked = self.walked;
        let from = self.tree(lane);
        if from.next == interval {
            // INVARIANT: The walk moves on to an interval that stays.
            from.step(walked);
        }
        // SAFETY: The caller vouches for the interval, and by its invariants the tree is valid.
        unsafe { tree::interval_tree_remove(interval, &mut from.root) };
    }

    #[inline]
    pub(super) fn is_in_known_gap(&self, span: Span) -> bool {
        self.gap.contains(span)
    }

    /// Begins a walk over the intervals that overlap `span`, from `lane` on, and ends any other.
    /// Returns whether there are any. If no lane has one, that gap becomes the known one.
    #[inline]
    pub(super) fn begin_walk(&mut self, span: Span, lane: Lane) -> bool {
        self.behind = Behind::Unknown;
        if span.start >= span.end {
            (self.first.next, self.second.next) = (null_mut(), null_mut());
            return false;
        }
        let mut gap = Span::EVERYTHING;
        self.walked = span;
        self.first.search(span, &mut gap);
        self.second.search(span, &mut gap);
        if self.first.next.is_null() && self.second.next.is_null() {
            // INVARIANT: Every interval ends by `gap.start` or starts at `gap.end` or later.
            self.gap = gap;
            return false;
        }
        if lane == Lane::Second && !self.first.next.is_null() {
            self.first.next = null_mut();
        } else {
            self.behind = Behind::Nothing;
        }
        !self.first.next.is_null() || !self.second.next.is_null()
    }

    /// The walk's next interval. It gives each one that stays in its tree until then, once.
    ///
    /// If each was removed before the next step, the span becomes the known gap. That spares the
    /// end of an invalidation its search.
    #[inline]
    pub(super) fn step(&mut self) -> Option<NonNull<Interval>> {
        let span = self.walked;
        let next = self.first.step(span).or_else(|| self.second.step(span));
        match (next, self.behind) {
            (Some(interval), Behind::Nothing) => self.behind = Behind::Only(interval.as_ptr()),
            (Some(_), _) => self.behind = Behind::Unknown,
            // INVARIANT: No interval is behind the walk, and none is ahead of it.
            (None, Behind::Nothing) => self.gap = span,
            (None, _) => {}
        }
        next
    }

    fn tree(&mut self, lane: Lane) -> &mut Tree {
        match lane {
            Lane::First => &mut self.first,
            Lane::Second => &mut self.second,
        }
    }
}
