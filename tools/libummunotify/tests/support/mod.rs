// SPDX-License-Identifier: BSD-2-Clause

//! These tests need the device, and so run in the guest.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::{
    collections::BTreeMap,
    fs, io,
    ops::Range,
    os::fd::{AsFd, AsRawFd},
    ptr::null_mut,
    sync::{Arc, Mutex, MutexGuard},
};

use proptest::test_runner::{Config, RngSeed};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use ummunotify::{Access, Backend, Cache, Options};

pub fn page() -> usize {
    rustix::param::page_size()
}

pub fn seeded(cases: u32) -> Config {
    let seed = std::env::var("UMMUNOTIFY_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The number after `name` in a file of /proc.
pub fn field(path: &str, name: &str) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name));
    let number = line.unwrap().split_whitespace().next();
    number.unwrap().parse().unwrap()
}

pub fn watches_in_kernel(fd: impl AsFd) -> usize {
    let path = format!("/proc/self/fdinfo/{}", fd.as_fd().as_raw_fd());
    field(&path, "ummunotify-watches:")
}

/// A backend that pins nothing, and keeps accounts.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Accounts>>);

#[derive(Default)]
pub struct Accounts {
    /// By serial number.
    pub live: BTreeMap<usize, (Range<usize>, Access)>,
    pub registrations: usize,
    pub refusals: usize,
    pub registered_bytes: usize,
    pub pinned_bytes: usize,
    pub peak_bytes: usize,
    /// With so many registrations live, the next fails with this errno.
    pub limit: Option<(usize, i32)>,
}

impl Ledger {
    pub fn open(options: Options) -> (Cache<Self>, Self) {
        let ledger = Self::default();
        (
            Cache::new(ledger.clone(), options.strict(true)).unwrap(),
            ledger,
        )
    }

    pub fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.0.lock().unwrap()
    }
}

impl Backend for Ledger {
    type Registration = usize;

    fn register(&self, range: Range<usize>, access: Access) -> io::Result<usize> {
        let accounts = &mut *self.accounts();
        if let Some((_, errno)) = accounts
            .limit
            .filter(|(most, _)| accounts.live.len() >= *most)
        {
            accounts.refusals += 1;
            return Err(io::Error::from_raw_os_error(errno));
        }
        accounts.registrations += 1;
        accounts.registered_bytes += range.len();
        accounts.pinned_bytes += range.len();
        accounts.peak_bytes = accounts.peak_bytes.max(accounts.pinned_bytes);
        accounts
            .live
            .insert(accounts.registrations, (range, access));
        Ok(accounts.registrations)
    }

    fn deregister(&self, serial: usize) {
        let accounts = &mut *self.accounts();
        accounts.pinned_bytes -= accounts.live.remove(&serial).unwrap().0.len();
    }
}

/// Addresses to watch. They are never touched, so nothing but `discard` invalidates them.
pub struct Arena(Range<usize>);

impl Arena {
    pub fn new(pages: usize) -> Self {
        let size = pages * page();
        // SAFETY: The kernel picks addresses that nothing else uses.
        let start =
            unsafe { mm::mmap_anonymous(null_mut(), size, ProtFlags::READ, MapFlags::SHARED) };
        let start = start.unwrap() as usize;
        Self(start..start + size)
    }

    pub fn pages(&self, pages: Range<usize>) -> Range<usize> {
        self.0.start + pages.start * page()..self.0.start + pages.end * page()
    }

    pub fn discard(&self, pages: Range<usize>) {
        let range = self.pages(pages);
        assert!(range.end <= self.0.end);
        // SAFETY: The pages are ours, and hold nothing.
        unsafe { mm::madvise(range.start as _, range.len(), Advice::LinuxDontNeed) }.unwrap();
    }
}
