// SPDX-License-Identifier: BSD-2-Clause

//! Checking all of a cache at once.

use std::{
    mem::forget,
    ptr::from_ref,
    sync::atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{latch, watcher::Monitor};
use crate::{
    error::{Error, Result},
    mapping::Mapping,
};

/// The latch and the counter of a gate that has no monitor. Nothing writes it.
static ZERO: AtomicU64 = AtomicU64::new(0);

/// Tells in a few loads that nothing has been invalidated since a cache was last put in order.
///
/// It is for a cache whose entries cannot hold their watches. The owner drains the monitor, makes
/// sure that no lookup can find a dead entry, and opens the gate. The next invalidation shuts it,
/// before that call returns. It is shut in a fork child too.
///
/// Hold one lock around each drain of the monitor and the noting of its events, and around
/// [`open`](Self::open) and [`shut`](Self::shut). A lookup needs no lock, but must ask the gate
/// *before* it searches.
///
/// ```
/// use ummunotify::{Gate, Monitor, Repeat};
///
/// static GATE: Gate = Gate::new();
///
/// let monitor = Monitor::open()?;
/// GATE.attach(&monitor)?;
/// let buffer = vec![0u8; 64 << 20];
/// let start = buffer.as_ptr() as usize;
/// let _watch = monitor.watch(start..start + buffer.len(), Repeat::Once)?;
/// GATE.open(&monitor);
/// assert!(GATE.is_open());
///
/// drop(buffer);
/// assert!(!GATE.is_open());
/// monitor.drain(&mut Vec::new())?;
/// GATE.open(&monitor);
/// assert!(GATE.is_open());
/// # Ok::<(), ummunotify::Error>(())
/// ```
///
/// # Invariants
///
/// Both pointers are to words that stay readable for good, in a fork child too.
#[derive(Debug)]
pub struct Gate {
    latch: AtomicPtr<AtomicU64>,
    counter: AtomicPtr<AtomicU64>,
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    /// A gate that is shut.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            latch: AtomicPtr::new(from_ref(&ZERO).cast_mut()),
            counter: AtomicPtr::new(from_ref(&ZERO).cast_mut()),
        }
    }

    /// Ties the gate to its one monitor, which then stays open until the process ends.
    pub fn attach(&self, monitor: &Monitor) -> Result<()> {
        let page = Mapping::wiped_on_fork(size_of::<AtomicU64>())?;
        let counter = counter_of(monitor).ok_or(Error::Forked)?;
        let unattached = from_ref(&ZERO).cast_mut();
        self.counter
            .compare_exchange(unattached, counter, Relaxed, Relaxed)
            .map_err(|_| Error::Invalid("the gate has a monitor already"))?;
        self.latch.store(page.start().as_ptr().cast(), Release);
        forget((page, monitor.clone()));
        Ok(())
    }

    /// Whether no watch has been invalidated since the drain that [`open`](Self::open) followed.
    #[inline(always)]
    #[must_use]
    pub fn is_open(&self) -> bool {
        // SAFETY: By the invariants.
        unsafe { latch::is_open(&*self.latch.load(Acquire), || &*self.counter.load(Relaxed)) }
    }

    /// Opens the gate as of the monitor's latest drain. Another monitor than its own does nothing.
    pub fn open(&self, monitor: &Monitor) {
        if counter_of(monitor) == Some(self.counter.load(Relaxed)) {
            self.own_latch()
                .inspect(|word| latch::open(word, monitor.drained_counter()));
        }
    }

    /// Shuts the gate, as when the cache has an entry that could not be watched.
    pub fn shut(&self) {
        self.own_latch().inspect(|word| latch::shut(word));
    }

    fn own_latch(&self) -> Option<&AtomicU64> {
        // SAFETY: By the invariants.
        Some(unsafe { &*self.latch.load(Acquire) }).filter(|word| !std::ptr::eq(*word, &ZERO))
    }
}

fn counter_of(monitor: &Monitor) -> Option<*mut AtomicU64> {
    Some(monitor.device().mappings()?.counter.start().as_ptr().cast())
}
