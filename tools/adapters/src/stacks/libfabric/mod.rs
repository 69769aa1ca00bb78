// SPDX-License-Identifier: BSD-2-Clause

//! libfabric, through its public monitor import.
//!
//! libfabric subscribes to a range after it has pinned it, which leaves a window. So the watch is
//! made in [`before_pin`], and `subscribe`, which follows on the same thread, adopts it.

mod audit;
mod observe;
#[rustfmt::skip]
mod sys;

use std::{
    cell::Cell,
    env,
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    ptr::{null, null_mut},
    sync::{
        Mutex, Once,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
    time::Duration,
};

use ummunotify::{Listener, Watch};
use ummunotify_job::{notices::Notice, stacks};

use self::sys::{fi_ops_mem_monitor, fid, fid_fabric, fid_mem_monitor};
use crate::core::{
    adapter::{Adapter, Pinned},
    locking::lock,
    process,
    symbols::symbols,
    voice,
    watcher::Watcher,
};

pub(super) struct Libfabric;

impl Adapter for Libfabric {
    fn is_engaged(&self) -> bool {
        WATCHER.is_engaged()
    }

    fn summary(&self) -> Option<Notice<'_>> {
        if process::is_audited() {
            audit::summary()
        } else {
            WATCHER.summary()
        }
    }

    fn before_pin(&self, range: Range<usize>) {
        if process::is_audited() {
            audit::note_miss()
        } else {
            before_pin(range)
        }
    }

    fn after_pin(&self, pinned: &Pinned) {
        if process::is_audited() {
            audit::watch(pinned);
        }
    }

    fn before_unpin(&self, pinned: &Pinned) {
        if process::is_audited() {
            audit::forget(pinned);
        }
    }
}

static WATCHER: Watcher = Watcher::new(&stacks::LIBFABRIC);

static IMPORTED: AtomicPtr<fid_mem_monitor> = AtomicPtr::new(null_mut());
/// Whether libfabric has a cache on our monitor.
static STARTED: AtomicBool = AtomicBool::new(false);
/// A hit holds the cache's lock, and cannot evict. So that dead entries go even while every lookup
/// hits, a thread does it too, rarely enough not to disturb the rank.
static SWEEPER: Mutex<Option<Listener>> = Mutex::new(None);
const SWEEP_DELAY: Duration = Duration::from_millis(250);

/// The version that introduced the import, as `FI_VERSION(1, 13)`.
const IMPORT_VERSION: u32 = (1 << 16) | 13;

thread_local! {
    static LATEST_PIN: Cell<Option<(Range<usize>, Watch)>> = const { Cell::new(None) };
}

type Open = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_void,
    usize,
    u64,
    *mut *mut fid,
    *mut c_void,
) -> c_int;

symbols! {
    FABRIC: unsafe extern "C" fn(*mut c_void, *mut *mut fid_fabric, *mut c_void) -> c_int =
        "libfabric", c"fi_fabric";
    OPEN: Open = "libfabric", c"fi_open";
}

/// Every domain needs a fabric, so this is after libfabric has read its settings, which would undo
/// the import, and before it makes a cache.
#[unsafe(no_mangle)]
unsafe extern "C" fn fi_fabric(
    attributes: *mut c_void,
    fabric: *mut *mut fid_fabric,
    context: *mut c_void,
) -> c_int {
    static IMPORT: Once = Once::new();
    // SAFETY: These are our caller's arguments.
    let result = FABRIC.get().map_or(-libc::ENOSYS, |real| unsafe {
        real(attributes, fabric, context)
    });
    if result == 0 && process::is_audited() {
        // SAFETY: The fabric was just opened, and nobody else has it yet.
        unsafe { observe::fabric(*fabric) };
    } else if result == 0 {
        IMPORT.call_once(import);
    }
    result
}

/// There is room for one imported monitor. Open MPI takes `ENOSYS` to mean that it is not wanted.
#[unsafe(no_mangle)]
unsafe extern "C" fn fi_open(
    version: u32,
    name: *const c_char,
    attributes: *const c_void,
    size: usize,
    flags: u64,
    object: *mut *mut fid,
    context: *mut c_void,
) -> c_int {
    // SAFETY: Our caller passes a C string.
    let is_cache = unsafe { CStr::from_ptr(name) }
        .to_bytes()
        .eq_ignore_ascii_case(b"mr_cache");
    let real = OPEN.get().filter(|_| !is_cache || process::is_audited());
    // SAFETY: These are our caller's arguments.
    real.map_or(-libc::ENOSYS, |real| unsafe {
        real(version, name, attributes, size, flags, object, context)
    })
}

fn import() {
    let operations = Box::leak(Box::new(fi_ops_mem_monitor {
        size: size_of::<fi_ops_mem_monitor>(),
        start: Some(start),
        stop: Some(stop),
        subscribe: Some(subscribe),
        unsubscribe: Some(unsubscribe),
        valid: Some(valid),
    }));
    let monitor = Box::into_raw(Box::new(fid_mem_monitor {
        fid: fid {
            fclass: sys::FI_CLASS_MEM_MONITOR as usize,
            context: null_mut(),
            ops: null_mut(),
        },
        export_ops: operations,
        import_ops: null_mut(),
    }));
    let mut cache = null_mut();
    // SAFETY: This is what the inline `fi_import` does. The monitor is never freed.
    let imported = OPEN.get().is_some_and(|open| unsafe {
        if open(
            IMPORT_VERSION,
            c"mr_cache".as_ptr(),
            null(),
            0,
            0,
            &mut cache,
            null_mut(),
        ) != 0
        {
            return false;
        }
        let operations = *(*cache).ops;
        let bound = operations
            .bind
            .is_some_and(|bind| bind(cache, monitor.cast(), 0) == 0);
        operations.close.map(|close| close(cache));
        bound
    });
    if imported {
        IMPORTED.store(monitor, Ordering::Release);
        // SAFETY: The handler is ours, and `atexit` knows which library to tie it to.
        unsafe { libc::atexit(before_libfabric_ends) };
    }
    match env::var("FI_MR_CACHE_MONITOR") {
        _ if !imported => {
            voice::fall_short(&Notice::Unprotected("libfabric did not accept our monitor"))
        }
        Ok(other) if other != "disabled" => {
            voice::say(&Notice::Overriding(&format!("FI_MR_CACHE_MONITOR={other}")))
        }
        _ => {}
    }
}

/// Succeeds even if the adapter cannot serve, because some providers fail without a monitor. Every
/// `subscribe` then fails, and nothing is cached.
extern "C" fn start(_: *mut fid_mem_monitor) -> c_int {
    STARTED.store(true, Ordering::Relaxed);
    if let Some(ours) = WATCHER.engage().filter(|ours| !ours.is_inherited()) {
        let mut sweeper = lock(&SWEEPER);
        // Without the thread, misses still sweep.
        *sweeper = sweeper
            .take()
            .or_else(|| ours.listen(SWEEP_DELAY, sweep).ok());
    }
    0
}

/// Leaves the thread running. libfabric holds a lock here that the thread may be waiting behind.
extern "C" fn stop(_: *mut fid_mem_monitor) {
    STARTED.store(false, Ordering::Relaxed);
}

extern "C" fn before_libfabric_ends() {
    if WATCHER.monitor().is_some() {
        *lock(&SWEEPER) = None;
    }
    // Debug builds of libfabric insist on this. With a domain still open it would be unsafe.
    if !STARTED.load(Ordering::Relaxed) {
        let object = IMPORTED.load(Ordering::Acquire).cast::<fid>();
        // SAFETY: The monitor is never freed, and libfabric filled in `ops` at the import.
        unsafe { (*(*object).ops).close.map(|close| close(object)) };
    }
}

/// Takes libfabric's cache lock.
fn sweep() {
    let monitor = IMPORTED.load(Ordering::Acquire);
    WATCHER.sweep(|dead| {
        // SAFETY: The monitor is never freed, and libfabric filled in `import_ops` at the import.
        unsafe {
            if let Some(notify) = monitor
                .as_ref()
                .and_then(|monitor| (*monitor.import_ops).notify)
            {
                notify(monitor, dead.start as *const c_void, dead.len());
            }
        }
    });
}

/// libfabric registers with its cache unlocked.
fn before_pin(range: Range<usize>) {
    if STARTED.load(Ordering::Relaxed) {
        sweep();
        let _ =
            LATEST_PIN.try_with(|latest| latest.set(Some(range.clone()).zip(WATCHER.watch(range))));
    }
}

extern "C" fn subscribe(_: *mut fid_mem_monitor, start: *const c_void, length: usize) -> c_int {
    let start = start as usize;
    let watch = LATEST_PIN
        .try_with(Cell::take)
        .ok()
        .flatten()
        .and_then(|(pinned, watch)| {
            (pinned.start <= start && start + length <= pinned.end).then_some(watch)
        });
    let result = if watch.is_some() { 0 } else { -libc::ENOSYS };
    if watch.is_none() && length != 0 && WATCHER.monitor().is_some() {
        WATCHER.complain("the provider does not pin through libibverbs");
    }
    // libfabric unsubscribes after a failure too.
    WATCHER.track((start, length), watch);
    result
}

extern "C" fn unsubscribe(_: *mut fid_mem_monitor, start: *const c_void, length: usize) {
    WATCHER.untrack((start as usize, length));
}

extern "C" fn valid(_: *mut fid_mem_monitor, start: *const c_void, length: usize) -> bool {
    WATCHER.check((start as usize, length)) == Some(true)
}
