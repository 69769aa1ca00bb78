// SPDX-License-Identifier: BSD-2-Clause

//! One open file of the device: its mappings, and the adding and removing of its watches.
//!
//! The mappings keep the file alive, so watches stay truthful even if the program closes the
//! descriptor. [`Descriptor`] notices that, unless other code has opened the device again under the
//! same number. For that case, cookies are salted so that they name nothing in the other file, and
//! a new watch counts only once it is seen in this file's own status table.

use std::{
    hash::{BuildHasher, RandomState},
    mem::ManuallyDrop,
    os::fd::{AsFd, BorrowedFd},
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use rustix::{
    fs::{Mode, OFlags},
    mm::ProtFlags,
    param::page_size,
};

use super::{
    calls::{batch, ioctl, is_readable, remove},
    descriptor::Descriptor,
};
use crate::{
    error::{Error, Result},
    fork::ForkGuard,
    mapping::Mapping,
    uapi::*,
};

const RING_SLOTS: u32 = 1024;
/// A watch's successor has the next id, so new ids are this far apart.
pub(super) const GENERATIONS: u64 = 1 << 12;

pub(super) struct Mappings {
    pub(super) counter: Mapping,
    pub(super) ring: Mapping,
    pub(super) consumer: Mapping,
    status: Mapping,
}

impl Mappings {
    #[inline]
    pub(super) fn status_word(&self, index: u32) -> &AtomicU64 {
        self.status.word(index as usize * size_of::<u64>())
    }
}

pub(super) struct Device {
    pub(super) descriptor: Descriptor,
    guard: ForkGuard,
    pub(super) layout: ummunotify_setup,
    mappings: ManuallyDrop<Mappings>,
    /// A cookie is an id plus this, and so is never 0.
    salt: u64,
    next_id: AtomicU64,
    pub(super) newest_token: AtomicU64,
    /// The status table is known to have grown this far.
    readable_words: AtomicUsize,
}

impl Device {
    pub(super) fn open() -> Result<Self> {
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let fd = rustix::fs::open("/dev/ummunotify", flags, Mode::empty())
            .map_err(|errno| Error::Open(errno.into()))?;
        let descriptor = Descriptor::new(fd)?;
        let (fd, guard) = (descriptor.unchecked(), ForkGuard::new()?);
        let layout = set_up(fd)?;

        let map = |offset, size, rights| Mapping::of_device(fd.as_fd(), offset, size, rights);
        let writable = ProtFlags::READ | ProtFlags::WRITE;
        let mappings = ManuallyDrop::new(Mappings {
            counter: map(0, size_of::<u64>() as u64, ProtFlags::READ)?,
            ring: map(layout.ring_offset, layout.ring_size, ProtFlags::READ)?,
            consumer: map(layout.consumer_offset, layout.consumer_size, writable)?,
            status: map(layout.status_offset, layout.status_size, ProtFlags::READ)?,
        });
        Ok(Self {
            descriptor,
            guard,
            layout,
            mappings,
            salt: RandomState::new().hash_one(0) >> 1,
            next_id: AtomicU64::new(GENERATIONS),
            newest_token: AtomicU64::new(0),
            readable_words: AtomicUsize::new(0),
        })
    }

    /// A fork child has none: those addresses are unmapped there, or in other use.
    #[inline]
    pub(super) fn mappings(&self) -> Option<&Mappings> {
        (!self.guard.in_child()).then_some(&self.mappings)
    }

    pub(super) fn new_cookie(&self) -> u64 {
        self.cookie_of(self.next_id.fetch_add(GENERATIONS, Relaxed))
    }

    #[inline]
    pub(super) fn id_of(&self, cookie: u64) -> u64 {
        cookie.wrapping_sub(self.salt)
    }

    #[inline]
    pub(super) fn cookie_of(&self, id: u64) -> u64 {
        id.wrapping_add(self.salt)
    }

    pub(super) fn fd(&self) -> Result<BorrowedFd<'_>> {
        self.mappings().ok_or(Error::Forked)?;
        self.descriptor.checked()
    }

    /// Like [`Self::fd`], without its `fstat`. Only for a call that adds a watch, which is its own
    /// check: if the watch does not show in this file, the whole check follows.
    #[inline]
    pub(super) fn fd_for_watches(&self) -> Result<BorrowedFd<'_>> {
        self.mappings().ok_or(Error::Forked)?;
        match self.descriptor.is_known_lost() {
            true => Err(self.descriptor.lose()),
            false => Ok(self.descriptor.unchecked()),
        }
    }

    /// Like [`Self::fd`], but also tells this file from another of the device. At the module's
    /// limits it cannot, and trusts the descriptor, since reading and closing free watches.
    pub(super) fn proven_fd(&self) -> Result<BorrowedFd<'_>> {
        let fd = self.fd()?;
        match self.prove(fd) {
            Err(Error::Closed) => Err(Error::Closed),
            _ => Ok(fd),
        }
    }

    /// Shows by a trial watch that `fd` is this file.
    fn prove(&self, fd: BorrowedFd) -> Result<()> {
        let mut trial = [ummunotify_watch {
            end: 1,
            cookie: self.new_cookie(),
            ..Default::default()
        }];
        let Added { done, seen, result } = self.add(fd, &mut trial);
        remove(fd, &mut [trial[0].cookie][..done]);
        match result {
            Ok(()) if seen => Ok(()),
            Err(error) if matches!(error.errno(), libc::ENOSPC | libc::ENOMEM) => Err(error),
            _ => Err(self.descriptor.lose()),
        }
    }

    pub(super) fn query(&self) -> Result<ummunotify_query> {
        let mut query = ummunotify_query {
            size: size_of::<ummunotify_query>() as u32,
            ..Default::default()
        };
        // SAFETY: This is the argument that the command takes.
        unsafe { ioctl(self.fd()?, UMMUNOTIFY_QUERY, &mut query, "query the module") }?;
        Ok(query)
    }

    /// Adds all the watches, or none.
    pub(super) fn watch(&self, entries: &mut [ummunotify_watch]) -> Result<()> {
        let fd = self.fd_for_watches()?;
        let Added {
            done,
            seen,
            mut result,
        } = self.add(fd, entries);
        // Either the first watch is invalidated already, or it went to another file.
        if !seen && !entries.is_empty() {
            result = self.fd().and_then(|fd| self.prove(fd)).and(result);
        }
        result.inspect_err(|_| {
            let added = entries[..done].iter().map(|entry| entry.cookie);
            remove(fd, &mut added.collect::<Vec<_>>());
        })
    }

    fn add(&self, fd: BorrowedFd, entries: &mut [ummunotify_watch]) -> Added {
        let newest = self.newest_token.load(Relaxed);
        // SAFETY: These are the entries that the command takes.
        let (done, result) = unsafe { batch(fd, UMMUNOTIFY_WATCH, entries, "add a watch") };
        let added = &entries[..done];
        if let Some(last) = added.last() {
            self.newest_token.fetch_max(last.token, Relaxed);
        }
        // Another file's token can equal an old one of ours, but not one that we never had.
        let shows = |first: &ummunotify_watch| {
            first.token > newest && self.status(first) == Some(first.token)
        };
        let seen = added.first().is_some_and(shows);
        Added { done, seen, result }
    }

    /// The word at an index that may be another file's, and so past what this table has grown to.
    fn status(&self, entry: &ummunotify_watch) -> Option<u64> {
        let (word, index) = (
            self.mappings.status_word(entry.status_index),
            entry.status_index as usize,
        );
        if index >= self.readable_words.load(Relaxed) {
            if !is_readable(word) {
                return None;
            }
            let words = (index + 1).next_multiple_of(page_size() / size_of::<u64>());
            self.readable_words.fetch_max(words, Relaxed);
        }
        Some(word.load(Relaxed))
    }

    pub(super) fn unwatch(&self, cookies: &mut [u64]) {
        // A fork child has nothing to remove. After a close, the watches go with the mappings.
        if let Ok(fd) = self.fd() {
            remove(fd, cookies);
        }
    }
}

fn set_up(fd: BorrowedFd) -> Result<ummunotify_setup> {
    let mut layout = ummunotify_setup {
        size: size_of::<ummunotify_setup>() as u32,
        flags: UMMUNOTIFY_SETUP_RETIRING,
        ring_slots: RING_SLOTS,
        ..Default::default()
    };
    // SAFETY: This is the argument that the command takes.
    match unsafe { ioctl(fd, UMMUNOTIFY_SETUP, &mut layout, "set up the ring") } {
        // A module refuses a flag that it does not know.
        Err(error) if error.errno() == libc::EINVAL => Err(Error::Outdated),
        result => result.map(|()| layout),
    }
}

struct Added {
    done: usize,
    /// The first watch shows in this file's status table.
    seen: bool,
    /// Why the entry after those that are done was refused.
    result: Result<()>,
}

impl Drop for Device {
    fn drop(&mut self) {
        if self.guard.in_child() {
            // A child cannot make the trial, so it leaves the number open until it exits or execs.
            self.descriptor.lose();
        } else {
            // If this fails, the descriptor is not closed.
            let _ = self.proven_fd();
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.mappings) };
        }
    }
}
