// SPDX-License-Identifier: BSD-2-Clause

//! The library's cache, between a stack that has no cache of its own and libibverbs.
//!
//! A key then outlives `ibv_dereg_mr`, so this is only for stacks that would have cached anyway.

use std::{
    ffi::c_void,
    io,
    ops::Range,
    ptr::NonNull,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use ummunotify::{Access, Backend, Cache, Handle, Options};

use super::{
    loan::{Backing, Loan},
    sys::{IBV_FORK_ENABLED, Libibverbs, MemoryRegion, Region},
    tally::Tally,
    unmapped,
};
use crate::core::{background, locking::lock};

/// As many as libfabric keeps.
const MOST_ENTRIES: usize = 1024;

/// # Invariants
///
/// `domain` is a protection domain of `verbs`, and is live whenever this registers.
struct Verbs {
    domain: NonNull<c_void>,
    verbs: &'static Libibverbs,
    tally: &'static Tally,
    /// What the tally has been told.
    kept: AtomicU64,
}

impl Verbs {
    fn count_kept(&self, total: u64) {
        let told = self.kept.fetch_max(total, Relaxed);
        self.tally.count_kept(total.saturating_sub(told));
    }
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Verbs {}
// SAFETY: libibverbs is thread-safe.
unsafe impl Sync for Verbs {}

impl Backend for Verbs {
    type Registration = Region;

    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Region> {
        let (domain, start) = (self.domain.as_ptr(), range.start);
        let register = self.verbs.reg_mr_iova2.filter(|_| is_host_memory(start));
        let register = register.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: The domain is live, by the invariant. The kernel checks the addresses.
        let region = unsafe {
            let raw = register(domain, start, range.len(), start as u64, access.bits());
            Region::new(raw, self.verbs)
        };
        let region = region.ok_or_else(io::Error::last_os_error)?;
        self.tally.count_pin();
        Ok(region)
    }

    fn deregister(&self, region: Region) {
        // It fails only while a memory window is bound, and none can be.
        let _ = region.deregister();
    }

    fn pins_pages(&self) -> bool {
        true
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

/// A use of a cached region.
struct Share {
    /// Borrows from `_cache`, and is dropped before it.
    _handle: Handle<'static, Verbs>,
    _cache: Arc<Cache<Verbs>>,
    process: u32,
}

impl Backing for Share {
    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

/// One without relaxed ordering, and one with it. The inner `None` is one that could not be made.
type Caches = [Option<Option<Arc<Cache<Verbs>>>>; 2];

/// The cache beneath one protection domain.
pub(super) struct Beneath {
    domain: NonNull<c_void>,
    verbs: &'static Libibverbs,
    /// The process that has caches here, or 0. Its fork children must leave them alone.
    user: AtomicU32,
    caches: Mutex<Caches>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Sync for Beneath {}

impl Beneath {
    /// # Safety
    ///
    /// `domain` is a protection domain of `verbs`. It lives until this has been flushed, and
    /// nothing is lent after that.
    pub(super) unsafe fn new(domain: NonNull<c_void>, verbs: &'static Libibverbs) -> Self {
        Self {
            domain,
            verbs,
            user: AtomicU32::new(0),
            caches: Mutex::default(),
        }
    }

    fn is_in_use(&self) -> bool {
        let user = self.user.load(Relaxed);
        user != 0 && user == std::process::id()
    }

    fn for_each_cache(&self, action: impl Fn(&Cache<Verbs>)) {
        if self.is_in_use() {
            let caches = lock(&self.caches).clone();
            caches.iter().flatten().flatten().for_each(|it| action(it));
        }
    }

    fn make_cache(&self, tally: &'static Tally) -> Option<Arc<Cache<Verbs>>> {
        let (domain, verbs) = (self.domain, self.verbs);
        if verbs.reg_mr_iova2.is_none() {
            tally.report_uncached("libibverbs is too old to be cached at");
            return None;
        }
        let options = Options::default().strict(true).max_entries(MOST_ENTRIES);
        let backend = Verbs {
            domain,
            verbs,
            tally,
            kept: AtomicU64::new(0),
        };
        let cache = Cache::new(backend, options);
        let cache = cache.inspect_err(|error| tally.report_uncached(&error.to_string()));
        cache.ok().map(Arc::new)
    }

    /// `None` if the registration fails, or cannot be cached.
    pub(super) fn lend(
        &'static self,
        range: Range<usize>,
        access: Access,
        tally: &'static Tally,
    ) -> Option<*mut MemoryRegion> {
        let process = std::process::id();
        match self.user.compare_exchange(0, process, Relaxed, Relaxed) {
            Ok(_) => background::repeat(|| self.for_each_cache(|cache| _ = cache.progress())),
            Err(user) if user == process => {}
            Err(_) => {
                tally.report_uncached("this process uses its parent's protection domain");
                return None;
            }
        }
        let cache = lock(&self.caches)[usize::from(access.contains(Access::RELAXED_ORDERING))]
            .get_or_insert_with(|| self.make_cache(tally))
            .clone()?;
        // SAFETY: The cache does not move, and the share keeps it for longer than the handle.
        let lasting = unsafe { &*Arc::as_ptr(&cache) };
        let find = || lasting.find(range.start, range.len(), access);
        let handle = find().or_else(|| {
            let handle = lasting.get(range.start, range.len(), access).ok()?;
            // It also goes uncached if its own pin invalidated its watch, which happens only once.
            let why = find()
                .is_none()
                .then(|| unmapped::why_no_watch(handle.range()));
            why.flatten().inspect(|why| tally.report_uncached(why));
            Some(handle)
        })?;
        tally.count_lookup();
        let like = MemoryRegion {
            addr: range.start,
            length: range.len(),
            ..handle.fields()
        };
        let share = Share {
            _handle: handle,
            _cache: cache,
            process,
        };
        Some(Loan::make(like, share))
    }

    /// Passes on what rechecks have kept, before the caches go or the rank reports.
    pub(super) fn count_kept(&self) {
        self.for_each_cache(|cache| cache.backend().count_kept(cache.statistics().kept));
    }

    /// Unpins all that is not lent.
    pub(super) fn flush(&self) {
        self.for_each_cache(Cache::flush);
    }

    /// On older kernels libibverbs can keep registered pages out of a fork child. That must not
    /// happen to memory that only our cache still holds.
    pub(super) fn before_fork(&self) {
        // SAFETY: It takes no argument, and only asks.
        let ask = |ask: unsafe extern "C" fn() -> _| unsafe { ask() } == IBV_FORK_ENABLED;
        if self.is_in_use() && self.verbs.is_fork_initialized.is_none_or(ask) {
            self.flush();
        }
    }

    pub(super) fn close(&self) {
        self.count_kept();
        if self.is_in_use() {
            self.user.store(0, Relaxed);
            let caches = std::mem::take(&mut *lock(&self.caches));
            drop(caches);
        }
    }
}
