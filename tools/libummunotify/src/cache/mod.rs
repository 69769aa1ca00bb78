// SPDX-License-Identifier: BSD-2-Clause

//! The registration cache.
//!
//! A hit (`shared`) asks the `directory` for a slot of the `pool`, takes a reference to it, and
//! checks the `entry` that it finds there. A `miss` registers, and under the lock makes an `edit`
//! to the `index`, which keeps the directory in step. `keeping` saves entries that were invalidated
//! needlessly.

mod arena;
mod budget;
mod chore;
mod directory;
mod edit;
mod entry;
mod handle;
mod index;
mod keeping;
mod miss;
mod pool;
mod recency;
mod shared;
mod types;

use std::{
    fmt,
    mem::ManuallyDrop,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
    time::Duration,
};

pub use self::{
    handle::{Handle, OwnedHandle},
    types::{Access, Backend, Invalidations, Options, Statistics},
};
use self::{miss::warn_once, shared::Shared};
use crate::{
    error::Result,
    monitor::{Listener, Monitor},
};

/// How long the optional thread lets dead entries gather.
const THREAD_DELAY: Duration = Duration::from_millis(10);

/// Keeps registrations by address, and never returns one whose pages have been replaced.
///
/// Whenever the monitor cannot vouch for a registration (no device, a limit of the module, a fork
/// child, a closed descriptor), the lookup misses: slower, and never wrong.
///
/// ```
/// use ummunotify::{Access, Cache, Options, verbs::Verbs};
///
/// let cache = Cache::new(Verbs::open(None)?, Options::default().strict(true))?;
/// let buffer = vec![1u8; 100_000];
/// let (address, length) = (buffer.as_ptr() as usize, buffer.len());
/// assert!(cache.find(address, length, Access::LOCAL_WRITE).is_none());
///
/// let key = cache.get(address, length, Access::LOCAL_WRITE)?.local_key();
/// assert_eq!(cache.get(address + 8, 64, Access::LOCAL_WRITE)?.local_key(), key);
/// assert_eq!((cache.statistics().misses, cache.statistics().hits), (1, 1));
///
/// cache.invalidate(address, length);
/// assert_eq!(cache.statistics().pinned_bytes, 0);
/// # Ok::<(), ummunotify::Error>(())
/// ```
pub struct Cache<B: Backend> {
    thread: Option<Listener>,
    shared: ManuallyDrop<Arc<Shared<B>>>,
}

impl<B: Backend> Cache<B> {
    /// Makes a cache. With no device it says so on standard error, once, and runs uncached.
    pub fn new(backend: B, options: Options) -> Result<Self> {
        let monitor = match Monitor::open() {
            Err(error) if options.strict => return Err(error),
            opened => opened.inspect_err(warn_once).ok(),
        };
        let shared = Arc::new(Shared::new(backend, monitor, options)?);
        Ok(Self {
            thread: start_thread(&shared)?,
            shared: ManuallyDrop::new(shared),
        })
    }

    /// Returns a registration that covers `length` bytes at `address`, with at least `access`.
    ///
    /// A hit makes no system call, allocates nothing and takes no lock.
    ///
    /// If `length` is 0, `address` is ignored. The registration is then of a page of the cache's
    /// own that holds nothing, so that an empty message has a valid key like any other.
    #[inline]
    pub fn get(&self, address: usize, length: usize, access: Access) -> Result<Handle<'_, B>> {
        if let Some(handle) = self.find(address, length, access) {
            return Ok(handle);
        }
        let range = self.shared.range(address, length);
        Ok(Handle::new(&self.shared, self.shared.miss(range, access)?))
    }

    /// Like [`get`](Self::get), but returns `None` rather than register, and counts no miss.
    ///
    /// It can overlook a registration at the moment when another thread is changing the cache.
    #[inline(always)]
    #[must_use]
    pub fn find(&self, address: usize, length: usize, access: Access) -> Option<Handle<'_, B>> {
        let entry = self.shared.find(address, length, access)?;
        Some(Handle::new(&self.shared, entry))
    }

    /// Unpins the idle entries whose memory has gone, and returns how many entries died. With
    /// nothing to do, it takes no lock.
    pub fn progress(&self) -> usize {
        self.shared.progress()
    }

    /// Drops every entry that overlaps `length` bytes at `address`. Registrations in use last until
    /// their release.
    ///
    /// This is for what the kernel does not report, such as a device's memory being freed, and for
    /// taking a key back from peers.
    pub fn invalidate(&self, address: usize, length: usize) {
        self.shared.forget(address..address.saturating_add(length));
    }

    /// Empties the cache. Registrations in use last until their release.
    pub fn flush(&self) {
        self.invalidate(0, usize::MAX);
    }

    /// Polls readable when [`progress`](Self::progress) has work. `None` if running uncached.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        let monitor = self.shared.monitor();
        monitor.filter(|monitor| monitor.has_fd()).map(AsFd::as_fd)
    }

    /// Takes time in proportion to the most entries that the cache has held.
    #[must_use]
    pub fn statistics(&self) -> Statistics {
        self.shared.statistics()
    }

    /// The backend that the cache was made with.
    pub fn backend(&self) -> &B {
        &self.shared.backend
    }
}

impl<B: Backend> Drop for Cache<B> {
    fn drop(&mut self) {
        self.thread = None;
        if !self.shared.guard.in_child() {
            self.flush();
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.shared) };
        }
    }
}

impl<B: Backend> fmt::Debug for Cache<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Cache")
            .field("options", &self.shared.options)
            .field("statistics", &self.statistics())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "capi")]
impl<B: Backend> Cache<B> {
    /// # Safety
    ///
    /// `raw` came from [`Handle::into_raw`] for a handle of this cache, and is used once.
    #[inline]
    pub(crate) unsafe fn release_raw(&self, raw: std::ptr::NonNull<()>) {
        // SAFETY: `into_raw` forgot the reference.
        let entry = unsafe { pool::Counted::from_raw(raw.cast()) };
        self.shared.release(entry);
    }

    /// # Safety
    ///
    /// `raw` came from [`Handle::into_raw`] for a handle of this cache, and is not released while
    /// the result lasts.
    pub(crate) unsafe fn borrow_raw(
        &self,
        raw: std::ptr::NonNull<()>,
    ) -> ManuallyDrop<Handle<'_, B>> {
        // SAFETY: `into_raw` forgot the reference, and it is forgotten again.
        let entry = unsafe { pool::Counted::from_raw(raw.cast()) };
        ManuallyDrop::new(Handle::new(&self.shared, entry))
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.shared.guard.in_child()
    }

    /// Empties the cache and stops its thread, unless a handle is out.
    pub(crate) fn shut_down(&mut self) -> Result<bool> {
        // The thread may be halfway through a deregistration.
        self.thread = None;
        self.flush();
        let idle = self.statistics().pinned_bytes == 0;
        if !idle {
            self.thread = start_thread(&self.shared)?;
        }
        Ok(idle)
    }
}

fn start_thread<B: Backend>(shared: &Arc<Shared<B>>) -> Result<Option<Listener>> {
    let wanted = |monitor: &&Monitor| shared.options.thread && monitor.has_fd();
    let Some(monitor) = shared.monitor().filter(wanted) else {
        return Ok(None);
    };
    let shared = Arc::clone(shared);
    monitor
        .listen(THREAD_DELAY, move || _ = shared.progress())
        .map(Some)
}
