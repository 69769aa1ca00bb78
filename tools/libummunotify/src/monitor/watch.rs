// SPDX-License-Identifier: BSD-2-Clause

//! A watch, and whether it is valid.

use std::{
    fmt,
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{seal::SealState, watcher::Monitor};
use crate::{
    error::{Error, Result},
    uapi::ummunotify_watch,
};

/// The id of a watch that a batch removes.
const REMOVED: u64 = 0;

/// Points into the status table of its watch's monitor.
struct StatusWord(NonNull<AtomicU64>);

// SAFETY: It is used only as a shared reference to an atomic.
unsafe impl Send for StatusWord {}
// SAFETY: It is used only as a shared reference to an atomic.
unsafe impl Sync for StatusWord {}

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
    pub(super) fn new(monitor: &Monitor, entry: &ummunotify_watch) -> Result<Self> {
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
    pub(super) fn into_cookie(mut self) -> u64 {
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
