// SPDX-License-Identifier: BSD-2-Clause

//! The registration cache. This file holds its face and its hits; `miss` holds the rest.

mod directory;
mod index;
mod miss;
mod pool;
mod recency;
mod types;

use std::{
    io::Write,
    mem::ManuallyDrop,
    ops::{Deref, Range},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

pub use self::types::{Access, Backend, Invalidations, Options, Statistics};
use self::{
    directory::Directory,
    index::Entry,
    miss::State,
    pool::{Counted, Pool, Unreferenced},
};
use crate::{Error, Listener, Monitor, Result, fork::ForkGuard};

/// How long the optional thread lets dead entries gather.
const THREAD_DELAY: Duration = Duration::from_millis(10);

type Reference<B> = Counted<Entry<<B as Backend>::Registration>>;

struct Core<B: Backend> {
    /// Points only into `pool`. Written under the lock of `state`.
    directory: Directory<Entry<B::Registration>>,
    pool: Pool<Entry<B::Registration>>,
    state: Mutex<State<B>>,
    backend: B,
    monitor: Option<Monitor>,
    options: Options,
    /// A fork child must take none of the locks, which another thread may have held at the fork,
    /// and must leave the parent's registrations alone.
    guard: ForkGuard,
    misses: AtomicU64,
    pinned_bytes: AtomicUsize,
}

/// Keeps registrations by address, and never returns one whose pages have been replaced.
///
/// Whenever the monitor cannot vouch for a registration (no device, a limit of the module, a fork
/// child), the lookup misses: slower, and never wrong.
pub struct Cache<B: Backend> {
    thread: Option<Listener>,
    core: ManuallyDrop<Arc<Core<B>>>,
}

impl<B: Backend> Cache<B> {
    /// Makes a cache. With no device it says so on standard error, once, and runs uncached.
    pub fn new(backend: B, options: Options) -> Result<Self> {
        let monitor = match Monitor::open() {
            Err(error) if options.strict => return Err(error),
            opened => opened.inspect_err(warn_once).ok(),
        };
        let core = Arc::new(Core {
            directory: Directory::new(),
            pool: Pool::new(),
            state: Mutex::new(State::new()),
            backend,
            monitor,
            options,
            guard: ForkGuard::new()?,
            misses: AtomicU64::new(0),
            pinned_bytes: AtomicUsize::new(0),
        });
        Ok(Self {
            thread: start_thread(&core)?,
            core: ManuallyDrop::new(core),
        })
    }

    /// Returns a registration that covers `length` bytes at `address`, with at least `access`.
    ///
    /// A hit makes no system call, allocates nothing and takes no lock.
    #[inline]
    pub fn get(&self, address: usize, length: usize, access: Access) -> Result<Handle<'_, B>> {
        let range = address..address.wrapping_add(length);
        if range.is_empty() {
            return Err(Error::Invalid("the range is empty, or wraps round"));
        }
        let entry = match self.core.lookup(&range, access) {
            Some(entry) => entry,
            None => self.core.miss(range, access)?,
        };
        Ok(self.handle(entry))
    }

    /// Unpins the idle entries whose memory has gone, and returns how many entries died. With
    /// nothing to do, it takes no lock.
    pub fn progress(&self) -> usize {
        self.core.progress()
    }

    /// Empties the cache. Registrations in use last until their release.
    pub fn flush(&self) {
        self.core.flush();
    }

    /// Polls readable when [`progress`](Self::progress) has work. `None` if running uncached.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        let monitor = self.core.monitor.as_ref();
        monitor
            .filter(|monitor| !monitor.is_inherited())
            .map(AsFd::as_fd)
    }

    /// Takes time in proportion to the most entries that the cache has held.
    pub fn statistics(&self) -> Statistics {
        self.core.statistics()
    }

    /// The backend that the cache was made with.
    pub fn backend(&self) -> &B {
        &self.core.backend
    }

    #[inline]
    fn handle(&self, entry: Reference<B>) -> Handle<'_, B> {
        Handle {
            core: &self.core,
            entry: ManuallyDrop::new(entry),
        }
    }
}

impl<B: Backend> Drop for Cache<B> {
    fn drop(&mut self) {
        self.thread = None;
        if !self.core.guard.in_child() {
            self.core.flush();
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.core) };
        }
    }
}

impl<B: Backend> Core<B> {
    #[inline]
    fn lookup(&self, range: &Range<usize>, access: Access) -> Option<Reference<B>> {
        // SAFETY: The directory points into the pool, which keeps its slots.
        let entry = unsafe { self.directory.find(range.start)?.as_ref() }.hit()?;
        if entry.range.start <= range.start
            && range.end <= entry.range.end
            && entry.access.contains(access)
            && entry.is_valid()
        {
            entry.last_used.store(recency::now(), Relaxed);
            return Some(entry);
        }
        entry.was_no_hit();
        self.release(entry);
        None
    }

    #[inline]
    fn release(&self, entry: Reference<B>) {
        if let Some(last) = Pool::release(entry) {
            self.deregister(last);
        }
    }

    #[cold]
    fn deregister(&self, last: Unreferenced<Entry<B::Registration>>) {
        if last.child != self.child() {
            return;
        }
        if let Some(entry) = self.pool.reclaim(last) {
            self.backend.deregister(entry.registration);
            self.pinned_bytes.fetch_sub(entry.range.len(), Relaxed);
        }
    }

    /// This process, if it is a fork child of the one that made the cache.
    fn child(&self) -> Option<u32> {
        self.guard.in_child().then(std::process::id)
    }
}

/// Keeps a registration for a transfer, even if the cache drops it meanwhile.
///
/// Get a new handle for each transfer: a handle does not follow its memory.
pub struct Handle<'a, B: Backend> {
    core: &'a Core<B>,
    entry: ManuallyDrop<Reference<B>>,
}

impl<B: Backend> Handle<'_, B> {
    /// The registered addresses, which may be more than were asked for.
    pub fn range(&self) -> Range<usize> {
        self.entry.range.clone()
    }

    /// The registration's rights, which may be more than were asked for.
    pub fn access(&self) -> Access {
        self.entry.access
    }
}

impl<B: Backend> Deref for Handle<'_, B> {
    type Target = B::Registration;

    #[inline]
    fn deref(&self) -> &B::Registration {
        &self.entry.registration
    }
}

impl<B: Backend> Drop for Handle<'_, B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let entry = unsafe { ManuallyDrop::take(&mut self.entry) };
        self.core.release(entry);
    }
}

#[cfg(feature = "capi")]
impl<B: Backend> Cache<B> {
    pub(crate) fn into_raw(handle: Handle<'_, B>) -> std::ptr::NonNull<()> {
        ManuallyDrop::new(handle).entry.0.cast()
    }

    /// # Safety
    ///
    /// `raw` came from [`Self::into_raw`] for a handle of this cache, and is used once.
    pub(crate) unsafe fn release_raw(&self, raw: std::ptr::NonNull<()>) {
        self.core.release(Counted(raw.cast()));
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.core.guard.in_child()
    }

    /// Empties the cache and stops its thread, unless a handle is out.
    pub(crate) fn shut_down(&mut self) -> Result<bool> {
        // The thread may be halfway through a deregistration.
        self.thread = None;
        self.flush();
        let idle = self.core.pinned_bytes.load(Relaxed) == 0;
        if !idle {
            self.thread = start_thread(&self.core)?;
        }
        Ok(idle)
    }
}

fn start_thread<B: Backend>(core: &Arc<Core<B>>) -> Result<Option<Listener>> {
    let Some(monitor) = core.monitor.as_ref().filter(|_| core.options.thread) else {
        return Ok(None);
    };
    let core = Arc::clone(core);
    monitor
        .listen(THREAD_DELAY, move || _ = core.progress())
        .map(Some)
}

fn warn_once(error: &Error) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        let message = format!("ummunotify: registrations are not being cached: {error}\n");
        let _ = std::io::stderr().write_all(message.as_bytes());
    }
}
