// SPDX-License-Identifier: BSD-2-Clause

//! A monitor and what goes with it, of which each process has its own.

use std::{
    ptr::null_mut,
    sync::{
        Mutex,
        atomic::{
            AtomicPtr,
            Ordering::{AcqRel, Acquire},
        },
    },
};

use ummunotify::Monitor;

use super::process;

/// A fork child leaves its parent's alone, since another thread may have held the lock at the fork.
pub(crate) struct Monitored<T> {
    pub(crate) monitor: Result<Monitor, String>,
    pub(crate) process: u32,
    /// A parent of this process had one too.
    pub(crate) has_parent: bool,
    pub(crate) data: Mutex<T>,
}

impl<T> Monitored<T> {
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        match &self.monitor {
            Ok(monitor) => monitor.is_inherited(),
            Err(_) => self.process != std::process::id(),
        }
    }
}

/// # Invariants
///
/// The pointer is null or never freed.
pub(crate) struct PerProcess<T>(AtomicPtr<Monitored<T>>);

impl<T: Send + 'static> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// This process's, or else its nearest ancestor's.
    #[inline]
    pub(crate) fn latest(&self) -> Option<&'static Monitored<T>> {
        // SAFETY: By the invariant.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub(crate) fn own(&self) -> Option<&'static Monitored<T>> {
        self.latest().filter(|it| !it.is_inherited())
    }

    /// The thread that opens the monitor then calls `start`.
    pub(crate) fn own_or_new(
        &self,
        data: impl FnOnce() -> T,
        start: impl FnOnce(&'static Monitored<T>),
    ) -> &'static Monitored<T> {
        let before = self.0.load(Acquire);
        if let Some(own) = self.own() {
            return own;
        }
        process::note_use();
        let new = Box::into_raw(Box::new(Monitored {
            monitor: Monitor::open().map_err(|error| error.to_string()),
            process: std::process::id(),
            has_parent: !before.is_null(),
            data: Mutex::new(data()),
        }));
        // SAFETY: What is stored is never freed. If ours is not stored, no other thread saw it.
        unsafe {
            match self.0.compare_exchange(before, new, AcqRel, Acquire) {
                Ok(_) => {
                    start(&*new);
                    &*new
                }
                Err(other) => {
                    drop(Box::from_raw(new));
                    &*other
                }
            }
        }
    }
}
