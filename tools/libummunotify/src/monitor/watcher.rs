// SPDX-License-Identifier: BSD-2-Clause

//! The monitor.

use std::{
    fmt,
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustix::mm::{MapFlags, ProtFlags, mmap};

use super::{device::Device, event::Event, ring::Consumer};
use crate::{
    error::{Error, Result},
    sync::Mutex,
    uapi::*,
};

/// What the module allows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Watches of one monitor.
    pub monitor_watches: u64,
    /// Watches of one user.
    pub user_watches: u64,
    /// Monitors of one user.
    pub user_monitors: u64,
    /// This kernel cannot tell a change of protection (`mprotect`, `fork`) from a replacement, so
    /// each invalidates watches too.
    pub protection_invalidates: bool,
    /// The module has [`Watch::seal`](crate::Watch::seal) and what builds on it.
    pub can_seal: bool,
}

/// What the seals of one monitor share.
#[derive(Default)]
pub(super) struct Seals {
    /// The module refuses a second thread that uses a seal, so this makes it wait.
    pub(super) alone: Mutex<()>,
    pub(super) kept: AtomicU64,
}

struct Shared {
    device: Device,
    consumer: Consumer,
    seals: Seals,
}

/// Tells when the pages behind ranges of this process's addresses are replaced.
///
/// Clones are the same monitor. Its descriptor polls readable while events are pending.
///
/// If the program closes that descriptor, the watches that exist stay truthful, and calls that need
/// the descriptor fail with [`Error::Closed`](crate::Error::Closed).
///
/// ```
/// use ummunotify::{Causes, Monitor, Repeat};
///
/// let monitor = Monitor::open()?;
/// // So large that the allocator returns it to the kernel when it is freed.
/// let buffer = vec![0u8; 64 << 20];
/// let start = buffer.as_ptr() as usize;
/// let watch = monitor.watch(start..start + buffer.len(), Repeat::Once)?;
/// assert!(watch.is_valid());
///
/// drop(buffer);
/// assert!(!watch.is_valid());
/// let mut events = Vec::new();
/// monitor.drain(&mut events)?;
/// assert_eq!((events[0].id, events[0].causes), (watch.id(), Causes::UNMAPPED));
/// # Ok::<(), ummunotify::Error>(())
/// ```
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

impl Monitor {
    /// Opens `/dev/ummunotify`.
    pub fn open() -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            device: Device::open()?,
            consumer: Consumer::default(),
            seals: Seals::default(),
        })))
    }

    /// Asks the module for its limits.
    pub fn limits(&self) -> Result<Limits> {
        let query = self.device().query()?;
        Ok(Limits {
            monitor_watches: query.max_file_watches.into(),
            user_watches: query.max_user_watches,
            user_monitors: query.max_user_files,
            protection_invalidates: query.features
                & u64::from(UMMUNOTIFY_FEATURE_PROTECTION_CLEARS)
                != 0,
            can_seal: query.features & u64::from(UMMUNOTIFY_FEATURE_RECHECK) != 0,
        })
    }

    /// Whether this is a fork child of the process that opened the monitor. If so, no watch is
    /// valid, there are no events, and none can be added.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.device().mappings().is_none()
    }

    /// Whether some call has found that the program closed the descriptor.
    pub(crate) fn is_closed(&self) -> bool {
        self.device().descriptor.is_lost()
    }

    /// Checks now that the descriptor is still the monitor's.
    pub(crate) fn has_fd(&self) -> bool {
        self.device().descriptor.checked().is_ok()
    }

    /// Whether anything has happened since the latest [`drain`](Self::drain). No system call.
    #[inline]
    pub fn has_events(&self) -> bool {
        self.0.consumer.is_behind(self.device())
    }

    /// Appends every pending event to `events`. A consumer that keeps up makes no system call.
    pub fn drain(&self, events: &mut Vec<Event>) -> Result<()> {
        self.drain_at_most(usize::MAX, events)
    }

    /// Like [`drain`](Self::drain), but leaves pending whatever comes after `limit` events.
    pub fn drain_at_most(&self, limit: usize, events: &mut Vec<Event>) -> Result<()> {
        self.0.consumer.drain(self.device(), limit, events)
    }

    /// The value that the module's counter had at the latest drain that left nothing pending.
    #[inline]
    #[must_use]
    pub fn drained_counter(&self) -> u64 {
        self.0.consumer.seen.load(Relaxed)
    }

    /// Maps the module's counter, read-only, in the place of a page. Each invalidation moves that
    /// word away from [`drained_counter`](Self::drained_counter) before its call returns.
    ///
    /// This is for a check like a [`Gate`](super::Gate)'s that must outlive its monitor: the caller
    /// can map other memory over the page while threads still read it.
    ///
    /// # Safety
    ///
    /// `page` starts a page of the caller's, which is accessed only by atomic loads from now on.
    pub unsafe fn map_counter_at(&self, page: *mut u64) -> Result<()> {
        let (fd, flags) = (self.device().fd()?, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: The caller gives the page up.
        unsafe { mmap(page.cast(), size_of::<u64>(), ProtFlags::READ, flags, fd, 0) }
            .map(drop)
            .map_err(Error::system("map the counter"))
    }

    #[inline]
    pub(super) fn device(&self) -> &Device {
        &self.0.device
    }

    pub(super) fn seals(&self) -> &Seals {
        &self.0.seals
    }
}

impl AsFd for Monitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device().descriptor.unchecked()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Monitor")
            .field("fd", &self.as_fd())
            .field("has_events", &self.has_events())
            .finish_non_exhaustive()
    }
}
