// SPDX-License-Identifier: BSD-2-Clause

//! The monitor that libfabric imports.
//!
//! libfabric subscribes to a range after it has pinned it, which leaves a window. So the watch is
//! made in [`pin`], and `subscribe`, which follows on the same thread, only confirms it.
//!
//! libfabric names an entry by its range alone, which two domains can share. So an entry is valid
//! only if every registration of its range is. A dead one is forgotten once libfabric has been told
//! of it, or has unpinned it. Releases up to 2.0 never unsubscribe, so nothing relies on that.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    ops::Range,
    ptr::{null, null_mut},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ummunotify_job::stacks::LIBFABRIC;

use super::{
    instance::Instance,
    sys::{self, fi_ops_mem_monitor, fid, fid_mem_monitor},
};
use crate::core::{adapter::Pinned, background, table::Table, watcher::Watcher};

/// The start, the length and the id of a registration.
type Key = (usize, usize, usize);

pub(super) static WATCHER: Watcher<Key> = Watcher::new(&LIBFABRIC);

/// By the address of the `fid_mem_monitor` that the copy has imported, which is never freed.
static IMPORTS: Table<Instance> = Table::new();

/// The version that introduced the import, as `FI_VERSION(1, 13)`.
const IMPORT_VERSION: u32 = (1 << 16) | 13;

/// What libfabric has asked of the monitor during a self-test.
#[derive(Clone, Copy, Default)]
pub(super) struct Trial {
    pub(super) instance: Option<&'static Instance>,
    pub(super) subscriptions: u32,
    pub(super) checks: u32,
}

/// Some copy has had a self-test, which counts checks.
pub(super) static HAS_TRIALS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LATEST_PIN: Cell<Option<Key>> = const { Cell::new(None) };
    pub(super) static TRIAL: Cell<Option<Trial>> = const { Cell::new(None) };
}

/// Returns whether libfabric took the monitor.
pub(super) fn offer(instance: &'static Instance) -> bool {
    let Some(open) = instance.open else {
        return false;
    };
    let operations = Box::into_raw(Box::new(fi_ops_mem_monitor {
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
    // SAFETY: This is what the inline `fi_import` does. A success of `open` stores an object with a
    // table, which has `close` and `bind` in every release. The monitor is never freed.
    let imported = unsafe {
        open(
            IMPORT_VERSION,
            c"mr_cache".as_ptr(),
            null(),
            0,
            0,
            &mut cache,
            null_mut(),
        ) == 0
            && {
                let (bind, close) = ((*(*cache).ops).bind, (*(*cache).ops).close);
                let bound = bind.is_some_and(|bind| bind(cache, monitor.cast(), 0) == 0);
                close.map(|close| close(cache));
                bound
            }
    };
    if imported {
        IMPORTS.insert(monitor.expose_provenance(), instance);
        // SAFETY: The handler is ours, and a preloaded library stays loaded.
        unsafe { libc::atexit(before_libfabric_ends) };
    }
    imported
}

fn imports() -> impl Iterator<Item = (*mut fid_mem_monitor, &'static Instance)> {
    IMPORTS
        .entries()
        .map(|(monitor, instance)| (monitor as *mut _, instance))
}

extern "C" fn before_libfabric_ends() {
    background::end();
    // Debug builds of libfabric insist on this. With a domain still open it would be unsafe.
    for (monitor, _) in imports().filter(|(_, instance)| !instance.started.load(Relaxed)) {
        IMPORTS.remove(monitor.addr());
        // SAFETY: The monitor is never freed, and libfabric filled in `ops` at the import.
        unsafe {
            (*(*monitor).fid.ops)
                .close
                .map(|close| close(monitor.cast()))
        };
    }
}

/// Succeeds even with no device, because some providers fail without a monitor. Every `subscribe`
/// then fails, and nothing is cached.
extern "C" fn start(monitor: *mut fid_mem_monitor) -> c_int {
    IMPORTS
        .get(monitor.addr())
        .inspect(|instance| instance.started.store(true, Relaxed));
    // A hit holds the cache's lock, and cannot evict. So a thread does.
    WATCHER.sweep_in_background(sweep);
    forget_the_parent();
    if let Err(reason) = WATCHER.engage() {
        WATCHER.report_uncached(reason);
    }
    0
}

extern "C" fn stop(monitor: *mut fid_mem_monitor) {
    IMPORTS
        .get(monitor.addr())
        .inspect(|instance| instance.started.store(false, Relaxed));
}

/// Takes libfabric's cache lock.
pub(super) fn evict(range: &Range<usize>) {
    for (monitor, _) in imports() {
        // SAFETY: The monitor is never freed, and libfabric filled in `import_ops` at the import.
        unsafe {
            (*(*monitor).import_ops)
                .notify
                .map(|notify| notify(monitor, range.start as *const c_void, range.len()))
        };
    }
}

fn sweep() {
    WATCHER.sweep(|dead| {
        evict(&(dead.middle()..dead.middle() + 1));
        WATCHER.forget(&dead);
    });
}

/// In a fork child, an entry of the parent's must not pass on a watch of the child's.
fn forget_the_parent() {
    if WATCHER.is_inherited() {
        evict(&(0..usize::MAX));
    }
}

fn key(pinned: &Pinned) -> Key {
    (pinned.range.start, pinned.range.len(), pinned.id)
}

/// libfabric registers with its cache unlocked.
pub(super) fn pin(range: Range<usize>, pin: &mut dyn FnMut() -> Option<Pinned>) {
    if !IMPORTS
        .values()
        .any(|instance| instance.started.load(Relaxed))
    {
        pin();
        return;
    }
    forget_the_parent();
    sweep();
    let watched = WATCHER.watch(range);
    let key = pin().as_ref().map(key);
    // It is cached only if `subscribe` finds it watched.
    if let Some(key) = key.filter(|_| watched.is_valid()) {
        WATCHER.track(key, watched);
    }
    LATEST_PIN.set(key);
}

pub(super) fn before_unpin(pinned: &Pinned) {
    WATCHER.untrack(key(pinned));
}

fn note_in_trial(change: impl FnOnce(&mut Trial)) {
    if let Some(mut trial) = TRIAL.get() {
        change(&mut trial);
        TRIAL.set(Some(trial));
    }
}

/// A failure makes libfabric use the registration once. It fails for a watch that is already dead,
/// since libfabric may have been told of that before the entry was in its cache.
extern "C" fn subscribe(
    monitor: *mut fid_mem_monitor,
    start: *const c_void,
    length: usize,
) -> c_int {
    let instance = IMPORTS.get(monitor.addr());
    note_in_trial(|trial| {
        (trial.instance, trial.subscriptions) = (instance, trial.subscriptions + 1)
    });
    let pinned = LATEST_PIN
        .take()
        .filter(|key| (key.0, key.1) == (start.addr(), length));
    if pinned.is_none() && length != 0 && instance.is_some_and(|it| it.trusted.load(Relaxed)) {
        WATCHER.report_uncached("the provider does not pin through libibverbs");
    }
    if pinned.is_some_and(|key| WATCHER.is_watched(key)) {
        0
    } else {
        -libc::ENOSYS
    }
}

extern "C" fn unsubscribe(_: *mut fid_mem_monitor, _: *const c_void, _: usize) {}

extern "C" fn valid(_: *mut fid_mem_monitor, start: *const c_void, length: usize) -> bool {
    (WATCHER.is_quiet() && !HAS_TRIALS.load(Relaxed)) || check(start.addr(), length)
}

#[cold]
#[inline(never)]
extern "C" fn check(start: usize, length: usize) -> bool {
    note_in_trial(|trial| trial.checks += 1);
    WATCHER.is_quiet() || WATCHER.is_quiet_counted() || {
        WATCHER.take_in_events();
        WATCHER.check_all((start, length, 0)..=(start, length, usize::MAX)) == Some(true)
    }
}
