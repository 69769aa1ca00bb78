// SPDX-License-Identifier: BSD-2-Clause

//! Asking the module whether a watch still has the pages that were pinned.

use std::{ops::Range, os::fd::BorrowedFd, sync::atomic::Ordering::Relaxed};

use rustix::{
    io::Errno,
    mm::{MsyncFlags, msync},
    param::page_size,
};

use super::{
    calls::ioctl,
    event::{Causes, Event},
    watch::Watch,
    watcher::Monitor,
};
use crate::{error::Result, sync::lock, uapi::*};

/// What is behind a range now, compared with the pages that were pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Verdict {
    /// The same pages.
    Same,
    /// Other pages, so the pin is wrong.
    Replaced,
    /// Some of the range is not mapped.
    Unmapped,
    /// There is no seal, or the answer would have to wait for I/O.
    Unknown,
}

impl Monitor {
    /// How many times a recheck has made one of this monitor's watches valid again.
    #[must_use]
    pub fn kept(&self) -> u64 {
        self.seals().kept.load(Relaxed)
    }
}

impl Watch {
    /// Has the module record which pages the range has, so that [`recheck`](Self::recheck) and
    /// [`compare`](Self::compare) can tell a needless report from a replacement.
    ///
    /// The whole range must be pinned, from before this call until the last of those. `writable`
    /// says whether that pin is. Sealing takes time in proportion to the range, and from then on
    /// the watch reports every invalidation.
    ///
    /// It fails if the watch is no longer valid, while another thread is invalidating the range,
    /// if the range is not ordinary memory, and at a limit of the module. The watch is then as it
    /// was.
    ///
    /// ```
    /// use ummunotify::{Access, Backend, Monitor, Repeat, verbs::Verbs};
    ///
    /// let (monitor, verbs) = (Monitor::open()?, Verbs::open(None)?);
    /// let buffer = vec![1u8; 64 << 20];
    /// let range = buffer.as_ptr() as usize..buffer.as_ptr() as usize + 4096;
    /// let watch = monitor.watch(range.clone(), Repeat::Once)?;
    /// let region = verbs.register(range, Access::LOCAL_WRITE)?;
    /// watch.seal(true)?;
    /// assert!(watch.recheck());
    ///
    /// drop(buffer);
    /// assert!(!watch.recheck());
    /// verbs.deregister(region);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn seal(&self, writable: bool) -> Result<()> {
        self.with_seal(|fd| {
            if self.is_sealed() {
                return Ok(());
            }
            let mut seal = ummunotify_seal {
                size: size_of::<ummunotify_seal>() as u32,
                flags: u32::from(writable) * UMMUNOTIFY_SEAL_WRITE,
                cookie: self.cookie(),
            };
            // SAFETY: This is the argument that the command takes.
            let sealed = unsafe { ioctl(fd, UMMUNOTIFY_SEAL, &mut seal, "seal a watch") };
            // An invalidation that is under way says nothing of the next try.
            let is_lasting = matches!(&sealed, Err(error) if error.errno() != libc::EAGAIN);
            let is_refused = is_lasting && self.is_valid();
            self.seal.is_broken.store(is_refused, Relaxed);
            self.seal.exists.store(sealed.is_ok(), Relaxed);
            sealed
        })
    }

    /// Whether [`seal`](Self::seal) has succeeded.
    #[inline]
    #[must_use]
    pub fn is_sealed(&self) -> bool {
        self.seal.exists.load(Relaxed)
    }

    pub(super) fn was_refused_a_seal(&self) -> bool {
        !self.is_sealed() && self.seal.is_broken.load(Relaxed)
    }

    pub(super) fn was_kept(&self) -> bool {
        self.seal.has_kept.load(Relaxed)
    }

    /// Whether the watch is valid, or has a seal by which a recheck might make it so.
    #[inline]
    #[must_use]
    pub fn may_be_valid(&self) -> bool {
        self.is_valid() || (self.is_sealed() && !self.seal.is_broken.load(Relaxed))
    }

    /// Makes a sealed watch valid again if it has the same pages, and says whether it is valid.
    ///
    /// It faults in the part that was reported, so call it when the memory is about to be used.
    #[must_use]
    pub fn recheck(&self) -> bool {
        if !self.is_valid() && self.may_be_valid() && self.rearm().is_err() {
            self.seal.is_broken.store(true, Relaxed);
        }
        self.is_valid()
    }

    fn rearm(&self) -> Result<()> {
        self.with_seal(|fd| {
            let mut recheck = ummunotify_recheck {
                size: size_of::<ummunotify_recheck>() as u32,
                cookie: self.cookie(),
                ..Default::default()
            };
            // SAFETY: This is the argument that the command takes.
            unsafe { ioctl(fd, UMMUNOTIFY_RECHECK, &mut recheck, "recheck a watch") }?;
            // Another thread may have been first.
            if self.token.swap(recheck.token, Relaxed) != recheck.token {
                self.seal.has_kept.store(true, Relaxed);
                self.monitor().seals().kept.fetch_add(1, Relaxed);
            }
            Ok(())
        })
    }

    /// Whether to keep the watch after one of its events. If it is invalidated again meanwhile,
    /// the answer is yes, and another event follows.
    ///
    /// Unlike [`recheck`](Self::recheck), this does not bring back memory that was discarded.
    #[must_use]
    pub fn survives(&self, event: &Event) -> bool {
        if !self.is_sealed() {
            return false;
        }
        if event.causes != Causes::CLEARED {
            self.seal.is_broken.store(true, Relaxed);
        } else if !self.is_valid() && self.may_be_valid() {
            // A page that is pinned stays in memory, so one that is not there is another.
            match is_resident(event.hint.start) {
                true => _ = self.recheck(),
                false => self.seal.is_broken.store(true, Relaxed),
            }
        }
        self.may_be_valid()
    }

    /// Tells whether `part` of the watch has the pages that were pinned, whatever has happened to
    /// the rest. It may fault `part` in.
    pub fn compare(&self, part: Range<usize>) -> Verdict {
        if self.is_valid() || part.is_empty() {
            return Verdict::Same;
        }
        let mut compare = ummunotify_compare {
            size: size_of::<ummunotify_compare>() as u32,
            cookie: self.cookie(),
            start: part.start as u64,
            end: part.end as u64,
            ..Default::default()
        };
        // SAFETY: This is the argument that the command takes.
        let call = |fd| unsafe { ioctl(fd, UMMUNOTIFY_COMPARE, &mut compare, "compare pages") };
        match self.is_sealed().then(|| self.with_seal(call)) {
            Some(Ok(())) => Verdict::Same,
            _ if has_hole(&part) => Verdict::Unmapped,
            Some(Err(error)) if error.errno() == libc::ESTALE => Verdict::Replaced,
            _ => Verdict::Unknown,
        }
    }

    fn with_seal<'a>(&'a self, call: impl FnOnce(BorrowedFd<'a>) -> Result<()>) -> Result<()> {
        // This fails in a fork child, which must take no lock.
        let fd = self.monitor().device().fd()?;
        let _alone = lock(&self.monitor().seals().alone);
        call(fd)
    }
}

fn page_of(address: usize) -> usize {
    address / page_size() * page_size()
}

fn is_resident(address: usize) -> bool {
    let mut state = 0;
    // SAFETY: The call writes one byte for the one page, and does not touch the page.
    unsafe { libc::mincore(page_of(address) as *mut _, 1, &mut state) == 0 && state & 1 != 0 }
}

fn has_hole(range: &Range<usize>) -> bool {
    let start = page_of(range.start);
    // SAFETY: With this flag, Linux only checks that the range is mapped.
    unsafe { msync(start as *mut _, range.end - start, MsyncFlags::ASYNC) == Err(Errno::NOMEM) }
}
