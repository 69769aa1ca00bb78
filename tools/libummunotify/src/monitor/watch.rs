// SPDX-License-Identifier: BSD-2-Clause

//! Making and ending a watch, and whether it is valid.

use std::{
    fmt,
    ops::Range,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::watcher::Monitor;
use crate::{
    error::{Error, Result},
    uapi::{UMMUNOTIFY_WATCH_ONESHOT, ummunotify_watch},
};

/// Whether a watch goes on reporting after its first invalidation. Its validity ends there either
/// way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// One event, which condemns the whole range. All that a cache needs.
    Once,
    /// An event covers every invalidation.
    Always,
}

impl Monitor {
    /// Watches a range. Do this before pinning it, or a replacement can slip in between.
    #[inline]
    pub fn watch(&self, range: Range<usize>, repeat: Repeat) -> Result<Watch> {
        let mut entry = [entry(range, repeat)?];
        if !self.device().reuse_spare(&mut entry[0]) {
            self.add(&mut entry)?;
        }
        Watch::new(self, &entry[0])
    }

    /// Watches all the ranges in one batch, or none of them.
    pub fn watch_all(
        &self,
        ranges: impl IntoIterator<Item = Range<usize>>,
        repeat: Repeat,
    ) -> Result<Vec<Watch>> {
        let entries = ranges.into_iter().map(|range| entry(range, repeat));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        match self.add(&mut entries) {
            Err(Error::Limit) if self.device().drop_spare() => self.add(&mut entries),
            added => added,
        }?;
        entries
            .iter()
            .map(|entry| Watch::new(self, entry))
            .collect()
    }

    fn add(&self, entries: &mut [ummunotify_watch]) -> Result<()> {
        for entry in &mut *entries {
            entry.cookie = self.device().new_cookie();
        }
        self.device().watch(entries)
    }

    /// Drops watches, those of this monitor in one batch.
    pub fn unwatch_all(&self, watches: impl IntoIterator<Item = Watch>) {
        let ours = watches
            .into_iter()
            .filter(|watch| ptr::eq(watch.monitor().device(), self.device()));
        let mut cookies: Vec<_> = ours.map(Watch::into_cookie).collect();
        self.device().unwatch(&mut cookies);
    }
}

#[inline]
fn entry(range: Range<usize>, repeat: Repeat) -> Result<ummunotify_watch> {
    if range.is_empty() {
        return Err(Error::Invalid("the range is empty"));
    }
    Ok(ummunotify_watch {
        start: range.start as u64,
        end: range.end as u64,
        flags: match repeat {
            Repeat::Once => UMMUNOTIFY_WATCH_ONESHOT,
            Repeat::Always => 0,
        },
        ..Default::default()
    })
}

/// The id of a watch that a batch removes.
const REMOVED: u64 = 0;

/// Points into the status table of its watch's monitor.
struct StatusWord(NonNull<AtomicU64>);

// SAFETY: It is used only as a shared reference to an atomic.
unsafe impl Send for StatusWord {}
// SAFETY: It is used only as a shared reference to an atomic.
unsafe impl Sync for StatusWord {}

#[derive(Default)]
pub(super) struct SealState {
    pub(super) exists: AtomicBool,
    /// The seal was refused, or a recheck has failed.
    pub(super) is_broken: AtomicBool,
    pub(super) has_kept: AtomicBool,
}

/// A watched range, from [`Monitor::watch`]. Dropping it ends the watch.
#[must_use = "dropping a watch ends it"]
pub struct Watch {
    monitor: Monitor,
    id: u64,
    /// Only a recheck changes it.
    pub(super) token: AtomicU64,
    status: StatusWord,
    pub(super) seal: SealState,
}

impl Watch {
    /// `entry` has been added to `monitor`.
    #[inline]
    fn new(monitor: &Monitor, entry: &ummunotify_watch) -> Result<Self> {
        let Some(mappings) = monitor.device().mappings() else {
            return Err(Error::Forked);
        };
        Ok(Self {
            id: monitor.device().id_of(entry.cookie),
            token: entry.token.into(),
            status: StatusWord(mappings.status_word(entry.status_index).into()),
            seal: SealState::default(),
            monitor: monitor.clone(),
        })
    }

    /// Names this watch in events. A monitor never reuses an id.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub(crate) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(super) fn cookie(&self) -> u64 {
        self.monitor.device().cookie_of(self.id)
    }

    /// Leaves it to the caller to remove the watch.
    fn into_cookie(mut self) -> u64 {
        let cookie = self.cookie();
        self.id = REMOVED;
        cookie
    }

    /// Whether no page of the range has been replaced since the watch began. It is false by the
    /// time that the replacing call returns, and stays so unless [`recheck`](Self::recheck) finds
    /// the same pages. It takes no lock and no system call.
    #[inline]
    #[must_use]
    pub fn is_valid(&self) -> bool {
        // SAFETY: The monitor keeps its status table mapped, except in a fork child.
        let status = || unsafe { self.status.0.as_ref() }.load(Relaxed);
        !self.monitor.is_inherited() && status() == self.token.load(Relaxed)
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        match self.id {
            REMOVED => {}
            _ if self.is_sealed() => self.monitor.device().unwatch(&mut [self.cookie()]),
            id => self.monitor.device().retire(id),
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Watch")
            .field("id", &self.id)
            .field("is_valid", &self.is_valid())
            .field("is_sealed", &self.is_sealed())
            .finish_non_exhaustive()
    }
}
