// SPDX-License-Identifier: BSD-2-Clause

//! What goes into a cache, and what it tells of itself.

use std::{io, ops::Range};

use crate::monitor::Causes;

bitflags::bitflags! {
    /// Rights beyond local reading, which every registration has. The values are libibverbs'.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        /// The RDMA device may write for local requests.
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

// These are not among the flags above, so that `Access::all()` is all the rights and no more.
impl Access {
    /// The RDMA device may reorder its reads and writes, if it can.
    pub const RELAXED_ORDERING: Self = Self::from_bits_retain(1 << 20);
    /// All the bits that libibverbs sets aside for optional flags, such as relaxed ordering.
    ///
    /// They are not rights. A registration serves only requests with the same optional flags.
    pub const OPTIONAL: Self = Self::from_bits_retain((1 << 30) - (1 << 20));

    /// Whether the kernel pins such memory for writing.
    #[must_use]
    pub fn is_writable(self) -> bool {
        self.intersects(Self::all().difference(Self::REMOTE_READ))
    }
}

/// Pins and unpins memory. The cache holds no lock during these calls, and may make them from
/// several threads at once.
///
/// ```
/// use std::{io, ops::Range};
///
/// use ummunotify::{Access, Backend, Cache, Options};
///
/// struct Logging;
///
/// impl Backend for Logging {
///     type Registration = Range<usize>;
///
///     fn register(&self, range: Range<usize>, access: Access) -> io::Result<Range<usize>> {
///         println!("pin {range:x?} for {access:?}");
///         Ok(range)
///     }
///
///     fn deregister(&self, range: Range<usize>) {
///         println!("unpin {range:x?}");
///     }
/// }
///
/// let cache = Cache::new(Logging, Options::default())?;
/// let buffer = [0u8; 64];
/// let address = buffer.as_ptr() as usize;
/// assert!(cache.get(address, buffer.len(), Access::empty())?.contains(&address));
/// # Ok::<(), ummunotify::Error>(())
/// ```
pub trait Backend: Send + Sync + 'static {
    /// What a transfer needs, such as a memory region and its keys.
    type Registration: Send + Sync;

    /// Registers whole pages. On `ENOMEM`, or the rdma cgroup's `EAGAIN`, the cache evicts and
    /// tries again.
    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Self::Registration>;

    /// Called once for each registration. Its memory may have been unmapped by then.
    fn deregister(&self, registration: Self::Registration);

    /// Whether every page of a registration stays pinned for as long as it lasts. Only then can
    /// the cache find that a report was needless, and keep the registration.
    fn pins_pages(&self) -> bool {
        false
    }
}

/// How a cache behaves.
///
/// ```
/// use ummunotify::{Access, Cache, Options, verbs::Verbs};
///
/// let options = Options::default().max_bytes(1 << 30).separate_rights(true);
/// let cache = Cache::new(Verbs::open(None)?, options)?;
/// let buffer = vec![1u8; 100_000];
/// let get = |access| cache.get(buffer.as_ptr() as usize, buffer.len(), access);
/// drop(get(Access::REMOTE_WRITE)?);
/// assert_eq!(get(Access::REMOTE_READ)?.access(), Access::REMOTE_READ);
/// # Ok::<(), ummunotify::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options {
    pub(super) max_entries: usize,
    pub(super) max_bytes: usize,
    pub(super) max_merged_bytes: usize,
    /// The bits in which a registration must equal a request, and not only include it.
    exact: Access,
    pub(super) strict: bool,
    pub(super) thread: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_entries: usize::MAX,
            max_bytes: usize::MAX,
            max_merged_bytes: usize::MAX,
            exact: Access::OPTIONAL,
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

    /// Pins at most this many bytes, beyond the pages that the handles in use asked for. The
    /// default is no limit.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Merges a request with cached registrations only if the result is at most this long. With 0,
    /// each registration has the pages and the rights of one request. The default is no limit.
    pub fn max_merged_bytes(self, max_merged_bytes: usize) -> Self {
        Self {
            max_merged_bytes,
            ..self
        }
    }

    /// Gives each handle exactly the rights that it asked for.
    ///
    /// By default, a merged registration has the rights of all its parts over all its pages. A peer
    /// can then write to memory that was offered only for reading.
    pub fn separate_rights(self, separate: bool) -> Self {
        let exact = match separate {
            true => Access::from_bits_retain(u32::MAX),
            false => Access::OPTIONAL,
        };
        Self { exact, ..self }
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

    /// Whether a registration with `held` will do for a request for `wanted`.
    #[inline]
    pub(super) fn serves(&self, held: Access, wanted: Access) -> bool {
        (held ^ wanted).intersection(wanted | self.exact).is_empty()
    }

    pub(super) fn may_merge(&self, one: Access, other: Access) -> bool {
        !(one ^ other).intersects(self.exact)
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
    /// Times that a recheck found the same pages, and so kept a registration.
    pub kept: u64,
    /// Idle entries that were dropped for a limit of the cache, the module or the backend.
    pub evictions: u64,
    /// Registrations that lookups can find.
    pub entries: usize,
    /// The size of all registrations, including those that only a handle keeps.
    pub pinned_bytes: usize,
}
