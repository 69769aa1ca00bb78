// SPDX-License-Identifier: BSD-2-Clause

//! What an adapter tells the rest of this library.

use std::ops::Range;

use ummunotify_job::notices::Notice;

/// A registration that libibverbs holds.
pub(crate) struct Pinned {
    pub(crate) range: Range<usize>,
    pub(crate) remote_key: u32,
}

/// Our code for one stack.
pub(crate) trait Adapter: Sync {
    /// Whether the stack has made a cache.
    fn is_engaged(&self) -> bool;

    /// What to say as the rank ends, under `--report` or in an audit.
    fn summary(&self) -> Option<Notice<'_>>;

    /// libibverbs is about to pin the range, on this thread.
    fn before_pin(&self, _: Range<usize>) {}

    /// libibverbs has pinned it.
    fn after_pin(&self, _: &Pinned) {}

    /// libibverbs is about to unpin it.
    fn before_unpin(&self, _: &Pinned) {}
}
