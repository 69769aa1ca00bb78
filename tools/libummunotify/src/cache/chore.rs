// SPDX-License-Identifier: BSD-2-Clause

//! Work on an entry that is left for after the lock.

use super::{entry::Entry, pool::Counted};
use crate::monitor::Event;

pub(super) struct Chore<R> {
    pub(super) entry: Counted<Entry<R>>,
    pub(super) task: Task,
}

pub(super) enum Task {
    Seal,
    /// Keep the entry only if it survives this.
    Judge(Event),
    /// Keep it only if a recheck passes. A lookup wants it.
    Recheck,
}

impl<R> Chore<R> {
    pub(super) fn new(entry: &Counted<Entry<R>>, task: Task) -> Option<Self> {
        let entry = entry.share()?;
        Some(Self { entry, task })
    }
}
