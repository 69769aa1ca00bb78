// SPDX-License-Identifier: BSD-2-Clause

//! One copy of libfabric in this process. Python's extensions can each bring their own.

use std::{
    cell::UnsafeCell,
    ffi::c_void,
    mem::zeroed,
    ptr::{NonNull, null_mut},
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed},
    },
};

use ummunotify_job::stacks::LIBFABRIC;

use super::sys::fid_mem_monitor;
use crate::{
    loader::{self, Library},
    process::{self, table::Table},
};

/// By the start of the library, which is kept loaded unless it is audited.
static INSTANCES: Table<Instance> = Table::new();

pub(super) struct Instance {
    /// Where the library starts.
    pub(super) start: usize,
    /// The object that `fi_open` last gave for importing a monitor.
    pub(super) importer: AtomicUsize,
    /// The monitor that it has imported through us, if any.
    pub(super) monitor: AtomicPtr<fid_mem_monitor>,
    /// The monitor that we offer it if nobody else has, and whether it took that.
    pub(super) own_monitor: UnsafeCell<fid_mem_monitor>,
    pub(super) took_ours: OnceLock<bool>,
    /// Whether it has a cache on that monitor.
    pub(super) is_started: AtomicBool,
    /// Whether it is known to check with the monitor at every hit.
    pub(super) is_trusted: AtomicBool,
    /// Whether it has a provider that pins without libibverbs.
    pub(super) hides_pins: AtomicBool,
    /// Whether the rank has said that it keeps its own monitor.
    pub(super) is_left_alone: AtomicBool,
}

// SAFETY: Only the thread that initialises `took_ours` writes the monitor.
unsafe impl Sync for Instance {}

impl Instance {
    pub(super) fn of_caller(caller: usize) -> Option<&'static Self> {
        loader::forget_unloaded();
        let library = Library::containing(loader::find(c"fi_getinfo", caller)?)?;
        let start = library.span.start;
        if Self::at(start).is_none() {
            // This uses the program's heap, and an audit gives libfabric nothing of ours to keep.
            if !process::is_audited() {
                library.keep();
            }
            let address =
                loader::find(LIBFABRIC.version_symbol, start).and_then(|it| NonNull::new(it as _));
            // SAFETY: That is the symbol that it reads, of a library that is in use.
            let series = address.and_then(|address| unsafe { (LIBFABRIC.read_version)(address) });
            let instance = Self {
                start,
                hides_pins: AtomicBool::new(false),
                importer: AtomicUsize::new(0),
                monitor: AtomicPtr::new(null_mut()),
                // SAFETY: It is a number and some pointers.
                own_monitor: unsafe { zeroed() },
                took_ours: OnceLock::new(),
                is_started: AtomicBool::new(false),
                is_trusted: series
                    .is_some_and(|it| LIBFABRIC.known.contains(&it))
                    .into(),
                is_left_alone: AtomicBool::new(false),
            };
            INSTANCES.insert(start, 0, instance);
        }
        Self::at(start)
    }

    pub(super) fn at(start: usize) -> Option<&'static Self> {
        INSTANCES.get(start).map(|row| &**row)
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        INSTANCES.rows().map(|row| &**row)
    }

    pub(super) fn with_monitor(monitor: *mut fid_mem_monitor) -> Option<&'static Self> {
        Self::all().find(|instance| instance.monitor.load(Relaxed) == monitor)
    }

    pub(super) fn has_imported(&self) -> bool {
        !self.monitor.load(Relaxed).is_null()
    }
}

/// Tells every cache that the range is gone. This takes libfabric's cache lock.
pub(super) fn evict(start: usize, length: usize) {
    for instance in Instance::all().filter(|instance| instance.is_started.load(Relaxed)) {
        let monitor = instance.monitor.load(Relaxed);
        // SAFETY: A monitor is live while a cache uses it, and the import filled in `import_ops`.
        unsafe {
            if let Some(notify) = monitor.as_ref().and_then(|it| (*it.import_ops).notify) {
                notify(monitor, start as *const c_void, length);
            }
        }
    }
}
