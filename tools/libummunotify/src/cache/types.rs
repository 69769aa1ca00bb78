// SPDX-License-Identifier: BSD-2-Clause

//! What goes into a cache, and what it tells of itself.

use std::{io, ops::Range};

use crate::Causes;

bitflags::bitflags! {
    /// Rights beyond local reading, which every registration has. The values are libibverbs'.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        /// The adapter may write for local requests.
        const LOCAL_WRITE = 1;
        /// Peers may write.
        const REMOTE_WRITE = 2;
        /// Peers may read.
        const REMOTE_READ = 4;
        /// Peers may do atomic operations.
        const REMOTE_ATOMIC = 8;
        /// Memory windows may be bound.
        const WINDOW_BIND = 16;
    }
}

/// Pins and unpins memory. The cache holds no lock during these calls, and may make them from
/// several threads at once.
pub trait Backend: Send + Sync + 'static {
    /// What a transfer needs, such as a memory region and its keys.
    type Registration: Send + Sync;

    /// Registers whole pages. On `ENOMEM` the cache evicts, and tries again.
    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Self::Registration>;

    /// Called once for each registration. Its memory may have been unmapped by then.
    fn deregister(&self, registration: Self::Registration);
}

/// How a cache behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub(super) max_entries: usize,
    pub(super) max_bytes: usize,
    pub(super) strict: bool,
    pub(super) thread: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_entries: usize::MAX,
            max_bytes: usize::MAX,
            strict: false,
            thread: false,
        }
    }
}

impl Options {
    /// Caches at most this many registrations. The default is no limit.
    pub fn max_entries(self, max_entries: usize) -> Self {
        Self {
            max_entries,
            ..self
        }
    }

    /// Caches at most this many bytes. The default is no limit.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Fails to open if the device does, rather than run uncached.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Starts a thread that unpins dead entries, so that nobody need call
    /// [`Cache::progress`](crate::Cache::progress).
    pub fn thread(self, thread: bool) -> Self {
        Self { thread, ..self }
    }
}

/// Invalidated registrations, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Invalidations {
    /// See [`Causes::UNMAPPED`].
    pub unmapped: u64,
    /// See [`Causes::CLEARED`].
    pub cleared: u64,
    /// See [`Causes::DEVICE`].
    pub device: u64,
    /// See [`Causes::OTHER`].
    pub other: u64,
}

impl Invalidations {
    pub(super) fn count(&mut self, causes: Causes) {
        self.unmapped += u64::from(causes.contains(Causes::UNMAPPED));
        self.cleared += u64::from(causes.contains(Causes::CLEARED));
        self.device += u64::from(causes.contains(Causes::DEVICE));
        self.other += u64::from(causes.contains(Causes::OTHER));
    }
}

/// What a cache has done, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Lookups that a cached registration served.
    pub hits: u64,
    /// Lookups that went to the backend.
    pub misses: u64,
    /// Counted when the cache takes in the event: at a miss, or in `progress`.
    pub invalidations: Invalidations,
    /// Idle entries that were dropped for a limit, or for `ENOMEM`.
    pub evictions: u64,
    /// Registrations that lookups can find.
    pub entries: usize,
    /// The size of all registrations, including those that only a handle keeps.
    pub pinned_bytes: usize,
}
