// SPDX-License-Identifier: BSD-2-Clause

//! What an adapter tells the rest of this library.

use std::ops::Range;

use ummunotify_job::{notices::Notice, stacks::Stack};

use super::library::Library;

/// A registration that libibverbs holds.
pub(crate) struct Pinned {
    /// The address of its `struct ibv_mr`.
    pub(crate) id: usize,
    pub(crate) range: Range<usize>,
    pub(crate) remote_key: u32,
}

/// What becomes of the registrations in a protection domain.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    /// They go through [`Adapter::pin`], and the adapter is in the stack's cache.
    Watched,
    /// They go through [`Adapter::pin`]. If the stack caches them, the adapter has said that it is
    /// not in that cache.
    Adapter,
    /// The stack would have cached them and cannot, for this reason. They are cached beneath it.
    Beneath(&'static str),
    /// They may end up in a cache that nothing of ours watches, for this reason.
    Unprotected(&'static str),
}

/// Our code for one stack.
pub(crate) trait Adapter: Sync {
    fn stack(&self) -> &'static Stack;

    /// Whether a protection domain is the stack's, by who asked for it, the nearest caller first.
    fn owns(&self, callers: &[Library]) -> bool;

    /// Whether this is a part of the stack that makes its cache without coming through us.
    fn is_bypassed_by(&self, _: &Library) -> bool {
        false
    }

    /// The stack has made a protection domain.
    fn note_domain(&self) {}

    /// Asked at each registration, with the library that made the domain.
    fn route(&self, owner: &Library) -> Route;

    /// Whether the stack has made a cache.
    fn is_engaged(&self) -> bool;

    /// Whether this thread is registering for the stack's cache, perhaps through another stack.
    fn is_registering(&self) -> bool {
        false
    }

    /// What to say as the rank ends, under `--report` or in an audit.
    fn summary(&self) -> Option<Notice<'_>>;

    /// Calls `pin` once, which registers the range with libibverbs.
    fn pin(&self, _: Range<usize>, pin: &mut dyn FnMut() -> Option<Pinned>) {
        pin();
    }

    /// Peers are about to use a window.
    fn before_window_use(&self) {}

    /// libibverbs is about to drop a registration in one of the stack's domains.
    fn before_unpin(&self, _: &Pinned) {}
}
