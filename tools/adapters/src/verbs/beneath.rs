// SPDX-License-Identifier: BSD-2-Clause

//! The library's cache, between a stack that has no cache of its own and libibverbs.
//!
//! A key then outlives `ibv_dereg_mr`, so this is only for stacks that would have cached anyway.

use std::{
    collections::BTreeMap,
    ffi::{c_uint, c_void},
    io,
    ops::Range,
    ptr::{NonNull, from_ref},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use ummunotify::{Access, Backend, Cache, Handle, Options};

use super::{
    sys::{self, IBV_ACCESS_RELAXED_ORDERING, MemoryRegion},
    tally::Tally,
};
use crate::core::locking::lock;

/// As many as libfabric keeps.
const MOST_ENTRIES: usize = 1024;

/// # Invariants
///
/// `domain` is a protection domain that outlives this.
struct Verbs {
    domain: NonNull<c_void>,
    ordering: c_uint,
    tally: &'static Tally,
}

/// # Invariants
///
/// It is a live region.
struct Region(NonNull<MemoryRegion>);

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Verbs {}
// SAFETY: libibverbs is thread-safe.
unsafe impl Sync for Verbs {}
// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Region {}
// SAFETY: Nothing writes to a region while it is registered.
unsafe impl Sync for Region {}

impl Backend for Verbs {
    type Registration = Region;

    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Region> {
        let register = sys::REG_MR_IOVA2
            .found()
            .filter(|_| is_host_memory(range.start));
        let register = register.ok_or(io::ErrorKind::Unsupported)?;
        let flags = access.bits() | self.ordering;
        // SAFETY: The domain is live, by the invariant. The kernel checks the addresses.
        let region = unsafe {
            register(
                self.domain.as_ptr(),
                range.start,
                range.len(),
                range.start as u64,
                flags,
            )
        };
        let region = NonNull::new(region).ok_or_else(io::Error::last_os_error)?;
        self.tally.count_pin();
        Ok(Region(region))
    }

    fn deregister(&self, region: Region) {
        if let Some(deregister) = sys::DEREG_MR.found() {
            // SAFETY: The region is live, by its invariant, and is consumed here.
            unsafe { deregister(region.0.as_ptr()) };
        }
    }
}

/// A GPU's memory can be registered at addresses that the CPU cannot read, and freed with no word
/// to the monitor. This call reads its set of signals before it refuses the unknown action.
fn is_host_memory(address: usize) -> bool {
    // SAFETY: The kernel checks the address, and changes nothing.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            -1,
            address,
            0usize,
            size_of::<u64>(),
        )
    };
    io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

/// What the stack gets: the keys of a cached region, with the range that the stack asked for.
#[repr(C)]
struct Loan {
    region: MemoryRegion,
    /// libibverbs keeps a few fields of its own after the public ones.
    _private: [u64; 4],
    /// Borrows from `_cache`, and is dropped before it.
    _handle: Handle<'static, Verbs>,
    _cache: Arc<Cache<Verbs>>,
}

// SAFETY: The pointers in `region` are libibverbs', which is thread-safe.
unsafe impl Send for Loan {}

#[derive(Default)]
struct State {
    /// By the address of the loan.
    loans: BTreeMap<usize, Box<Loan>>,
    /// By the flag for relaxed ordering. `None` if the cache could not be made.
    caches: BTreeMap<c_uint, Option<Arc<Cache<Verbs>>>>,
}

/// The cache beneath one protection domain.
pub(super) struct Beneath {
    domain: NonNull<c_void>,
    /// The process that has caches here, or 0. Its fork children must leave them alone.
    user: AtomicU32,
    state: Mutex<State>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Sync for Beneath {}

impl Beneath {
    /// # Safety
    ///
    /// `domain` is a protection domain that lives until this is closed, and this is not used after.
    pub(super) unsafe fn new(domain: NonNull<c_void>) -> Self {
        Self {
            domain,
            user: AtomicU32::new(0),
            state: Mutex::default(),
        }
    }

    fn is_in_use(&self) -> bool {
        let user = self.user.load(Relaxed);
        user != 0 && user == std::process::id()
    }

    fn cache(&self, ordering: c_uint, tally: &'static Tally) -> Option<Arc<Cache<Verbs>>> {
        let _ = self
            .user
            .compare_exchange(0, std::process::id(), Relaxed, Relaxed);
        if !self.is_in_use() {
            tally.report_uncached("this process uses its parent's protection domain");
            return None;
        }
        if sys::REG_MR_IOVA2.found().is_none() {
            tally.report_uncached("libibverbs is too old to be cached at");
            return None;
        }
        let make = || {
            let options = Options::default()
                .strict(true)
                .thread(true)
                .max_entries(MOST_ENTRIES);
            let cache = Cache::new(
                Verbs {
                    domain: self.domain,
                    ordering,
                    tally,
                },
                options,
            );
            cache
                .inspect_err(|error| tally.report_uncached(&error.to_string()))
                .ok()
                .map(Arc::new)
        };
        lock(&self.state)
            .caches
            .entry(ordering)
            .or_insert_with(make)
            .clone()
    }

    /// `None` if the registration is not of a kind that can be shared, or if it fails.
    pub(super) fn lend(
        &self,
        range: Range<usize>,
        flags: c_uint,
        tally: &'static Tally,
    ) -> Option<*mut MemoryRegion> {
        let ordering = flags & IBV_ACCESS_RELAXED_ORDERING;
        let access = Access::from_bits(flags & !ordering)
            .filter(|access| !access.contains(Access::WINDOW_BIND))?;
        let cache = self.cache(ordering, tally)?;
        // SAFETY: The cache does not move, and the loan keeps it for longer than the handle.
        let lasting = unsafe { &*Arc::as_ptr(&cache) };
        let handle = lasting.get(range.start, range.len(), access).ok()?;
        tally.count_lookup();
        let loan = Box::new(Loan {
            region: MemoryRegion {
                addr: range.start,
                length: range.len(),
                // SAFETY: The region is live, by its invariant.
                ..unsafe { handle.0.read() }
            },
            _private: [0; 4],
            _handle: handle,
            _cache: cache,
        });
        let mut state = lock(&self.state);
        let loan = state.loans.entry(from_ref(&*loan).addr()).or_insert(loan);
        Some(&raw mut loan.region)
    }

    pub(super) fn has_lent(&self, region: *mut MemoryRegion) -> bool {
        self.is_in_use() && lock(&self.state).loans.contains_key(&region.addr())
    }

    /// Returns whether the region is not libibverbs' to free.
    pub(super) fn take_back(&self, region: *mut MemoryRegion) -> bool {
        if !self.is_in_use() {
            // A fork child cannot tell its parent's loans from real regions, so it frees neither.
            return self.user.load(Relaxed) != 0;
        }
        let loan = lock(&self.state).loans.remove(&region.addr());
        loan.is_some()
    }

    pub(super) fn has_loans(&self) -> bool {
        self.is_in_use() && !lock(&self.state).loans.is_empty()
    }

    /// Unpins all that is not lent.
    pub(super) fn flush(&self) {
        if self.is_in_use() {
            let caches: Vec<_> = lock(&self.state)
                .caches
                .values()
                .flatten()
                .cloned()
                .collect();
            caches.iter().for_each(|cache| cache.flush());
        }
    }

    pub(super) fn close(&self) {
        if self.is_in_use() {
            let state = std::mem::take(&mut *lock(&self.state));
            drop(state);
        }
    }
}
