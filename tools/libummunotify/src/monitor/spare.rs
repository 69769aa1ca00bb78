// SPDX-License-Identifier: BSD-2-Clause

//! Making one system call serve for an unwatch and the next watch.
//!
//! A watch that is dropped becomes the monitor's *spare*: its cookie goes into the consumer's page,
//! where the module sees it, and so reports nothing more of it. The next watch takes its place. A
//! monitor has one spare, so that is all the work that is ever put off.

use std::{
    mem::offset_of,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    calls::ioctl,
    device::{Device, GENERATIONS},
};
use crate::uapi::*;

/// What a watch shares with its successors, and with no other watch.
#[cfg(feature = "capi")]
#[inline]
pub(crate) fn lineage(id: u64) -> u64 {
    id / GENERATIONS
}

impl Device {
    #[inline]
    fn spare(&self) -> Option<&AtomicU64> {
        let offset = offset_of!(ummunotify_retiring_consumer, retired);
        Some(self.mappings()?.consumer.word(offset))
    }

    /// Ends a watch that has no seal.
    #[inline]
    pub(super) fn retire(&self, id: u64) {
        let spare = self.spare().filter(|_| (id + 1) % GENERATIONS != 0);
        let cookie = self.cookie_of(id);
        let unwanted = spare.map_or(cookie, |spare| spare.swap(cookie, Relaxed));
        if unwanted != 0 {
            self.unwatch(&mut [unwanted]);
        }
    }

    #[inline]
    fn take_spare(&self) -> Option<u64> {
        Some(self.spare()?.swap(0, Relaxed)).filter(|cookie| *cookie != 0)
    }

    /// Gives the spare's share of the limits back. Says whether there was one.
    pub(super) fn drop_spare(&self) -> bool {
        let spare = self.take_spare();
        spare.map(|cookie| self.unwatch(&mut [cookie])).is_some()
    }

    /// Turns the spare, if there is one, into the watch that `entry` asks for.
    #[inline]
    pub(super) fn reuse_spare(&self, entry: &mut ummunotify_watch) -> bool {
        let Some(cookie) = self.take_spare() else {
            return false;
        };
        let mut call = ummunotify_rewatch {
            size: size_of::<ummunotify_rewatch>() as u32,
            flags: entry.flags,
            cookie,
            start: entry.start,
            end: entry.end,
            ..Default::default()
        };
        if let Ok(fd) = self.fd_for_watches() {
            // SAFETY: This is the argument that the command takes.
            let _ = unsafe { ioctl(fd, UMMUNOTIFY_REWATCH, &mut call, "add a watch") };
        }
        if call.token == 0 {
            self.unwatch(&mut [cookie]);
            return false;
        }
        self.newest_token.fetch_max(call.token, Relaxed);
        (entry.cookie, entry.token) = (cookie + 1, call.token);
        entry.status_index = call.status_index;
        true
    }
}
