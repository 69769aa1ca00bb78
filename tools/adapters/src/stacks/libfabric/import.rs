// SPDX-License-Identifier: BSD-2-Clause

//! The monitor that libfabric imports.
//!
//! There is room for one. If another library has one to offer, as Open MPI has its hooks, our
//! checks go around that. Otherwise they go around one of ours that does nothing.
//!
//! libfabric subscribes to a range after it has pinned it, which leaves a window. So the watch is
//! made at libibverbs, and `subscribe`, which follows on the same thread, only confirms it. Where a
//! provider pins in another way, the watch is made in `subscribe`. Only a buffer that changes while
//! it is being registered can then fall in that window.

use std::{
    ffi::{c_char, c_int, c_void},
    ops::Range,
    ptr::{null, null_mut},
    sync::atomic::Ordering::Relaxed,
};

use super::{
    instance::{self, Instance},
    limits, self_test,
    sys::{FI_CLASS_MEM_MONITOR, fi_ops, fi_ops_mem_monitor, fid, fid_mem_monitor},
    tables::{original, wrap},
};
use crate::{
    ledger::{self, Ledger, Stack},
    policy::{protect, status},
};

/// The version that introduced the import, as `FI_VERSION(1, 13)`.
const IMPORT_VERSION: u32 = (1 << 16) | 13;

/// `fi_open`.
pub(super) type Open = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_void,
    usize,
    u64,
    *mut *mut fid,
    *mut c_void,
) -> c_int;

static NO_OPERATIONS: fi_ops_mem_monitor = fi_ops_mem_monitor {
    size: size_of::<fi_ops_mem_monitor>(),
    start: None,
    stop: None,
    subscribe: None,
    unsubscribe: None,
    valid: None,
};

/// Has whatever is bound to `importer` checked by us.
///
/// # Safety
///
/// The instance's `fi_open` has just given this object for `mr_cache`.
pub(super) unsafe fn intercept(instance: &Instance, importer: *mut fid) {
    instance.importer.store(importer.addr(), Relaxed);
    let intercepted = |table| fi_ops {
        bind: Some(bind),
        ..table
    };
    // SAFETY: The object has a table.
    unsafe { wrap(&mut (*importer).ops, intercepted) };
}

unsafe extern "C" fn bind(importer: *mut fid, bound: *mut fid, flags: u64) -> c_int {
    let checked = |table| fi_ops_mem_monitor {
        start: Some(start),
        stop: Some(stop),
        subscribe: Some(subscribe),
        unsubscribe: Some(unsubscribe),
        valid: Some(valid),
        ..table
    };
    let instance = Instance::all().find(|it| it.importer.load(Relaxed) == importer.addr());
    let monitor = bound.cast::<fid_mem_monitor>();
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. An object
    // of this class is a monitor, which nothing uses yet, and which a success gives a table.
    unsafe {
        let (Some(instance), Some(real)) = (instance, original((*importer).ops).bind) else {
            return -libc::ENOSYS;
        };
        if (*bound).fclass != FI_CLASS_MEM_MONITOR as usize {
            return real(importer, bound, flags);
        }
        let theirs = (*monitor).export_ops;
        if !wrap(&mut (*monitor).export_ops, checked) {
            return -libc::ENOMEM;
        }
        let result = real(importer, bound, flags);
        if result == 0 {
            instance.monitor.store(monitor, Relaxed);
            wrap(&mut (*bound).ops, |table| fi_ops {
                close: Some(close),
                ..table
            });
        } else {
            (*monitor).export_ops = theirs;
        }
        result
    }
}

unsafe extern "C" fn close(monitor: *mut fid) -> c_int {
    if let Some(instance) = Instance::with_monitor(monitor.cast()) {
        instance.monitor.store(null_mut(), Relaxed);
    }
    // SAFETY: We are called through a wrapped table, and pass on our caller's argument.
    unsafe {
        original((*monitor).ops)
            .close
            .map_or(0, |real| real(monitor))
    }
}

/// Returns whether libfabric took our own monitor. Call this once for an instance.
pub(super) fn offer(instance: &'static Instance, open: Open) -> bool {
    let (monitor, mut importer) = (instance.own_monitor.get(), null_mut());
    // SAFETY: This is what the inline `fi_import` does. A success of `open` stores an object with a
    // table. The monitor is never freed, and nothing writes to its operations.
    unsafe {
        (*monitor).fid.fclass = FI_CLASS_MEM_MONITOR as usize;
        (*monitor).export_ops = (&raw const NO_OPERATIONS).cast_mut();
        if open(
            IMPORT_VERSION,
            c"mr_cache".as_ptr(),
            null(),
            0,
            0,
            &mut importer,
            null_mut(),
        ) != 0
        {
            return false;
        }
        intercept(instance, importer);
        let fi_ops { bind, close, .. } = *(*importer).ops;
        let is_bound = bind.is_some_and(|bind| bind(importer, monitor.cast(), 0) == 0);
        if let Some(close) = close {
            close(importer);
        }
        is_bound
    }
}

/// Debug builds of libfabric insist on this. With a domain still open it would be unsafe.
pub(crate) fn withdraw_at_exit() {
    for instance in Instance::all().filter(|instance| !instance.is_started.load(Relaxed)) {
        if instance.monitor.load(Relaxed) == instance.own_monitor.get() {
            // SAFETY: The monitor is imported, and so has a table.
            unsafe { close(instance.own_monitor.get().cast()) };
        }
    }
}

/// # Safety
///
/// libfabric has called us with this monitor.
#[inline(always)]
unsafe fn theirs(monitor: *mut fid_mem_monitor) -> &'static fi_ops_mem_monitor {
    // SAFETY: So `bind` has wrapped its table.
    unsafe { original((*monitor).export_ops) }
}

/// Succeeds even with no device, because some providers fail without a monitor. Every `subscribe`
/// then fails, and nothing is cached.
unsafe extern "C" fn start(monitor: *mut fid_mem_monitor) -> c_int {
    // SAFETY: This is our caller's argument.
    let result = unsafe { theirs(monitor).start.map_or(0, |real| real(monitor)) };
    if let Some(instance) = Instance::with_monitor(monitor).filter(|_| result == 0) {
        instance.is_started.store(true, Relaxed);
        protect::admit(Stack::Libfabric, protect::engage(Stack::Libfabric));
    }
    result
}

unsafe extern "C" fn stop(monitor: *mut fid_mem_monitor) {
    if let Some(instance) = Instance::with_monitor(monitor) {
        instance.is_started.store(false, Relaxed);
    }
    if !Instance::all().any(|it| it.is_started.load(Relaxed)) {
        ledger::update(Ledger::end_unseen);
    }
    ledger::close_if_empty();
    // SAFETY: This is our caller's argument.
    unsafe {
        if let Some(real) = theirs(monitor).stop {
            real(monitor);
        }
    }
}

/// libfabric keeps its cache unlocked at each of the places that this is called from.
pub(crate) fn sweep() {
    protect::sweep(Stack::Libfabric, |dead| {
        instance::evict(dead.middle, 1);
        true
    });
    // In a fork child, an entry of the parent's must not pass on a watch of the child's.
    if ledger::take_inheritance() {
        instance::evict(0, usize::MAX);
    }
}

fn admit_unseen(instance: &Instance, range: &Range<usize>) -> bool {
    /// Room for libfabric's entries, in each of a few domains.
    const CACHES: usize = 4;
    let is_trusted = instance.is_trusted.load(Relaxed);
    if !is_trusted && !self_test::is_running() {
        if instance.hides_pins.load(Relaxed) {
            let reason = "its version is unknown, and did not pass the self-test";
            status::report_uncached(Stack::Libfabric, reason);
        }
        return false;
    }
    if !instance.hides_pins.load(Relaxed) {
        if is_trusted {
            let reason = "its provider is unknown, and does not pin through libibverbs";
            status::report_uncached(Stack::Libfabric, reason);
        }
        return false;
    }
    let most = limits::most_entries().saturating_mul(CACHES);
    let watched = ledger::with_new(|ledger| ledger.admit_unseen(range, most));
    let is_watched = matches!(watched, Some(Ok(())));
    protect::admit(Stack::Libfabric, watched.unwrap_or(Ok(())));
    is_watched
}

/// A failure makes libfabric use the registration once.
unsafe extern "C" fn subscribe(
    monitor: *mut fid_mem_monitor,
    start: *const c_void,
    length: usize,
) -> c_int {
    let instance = Instance::with_monitor(monitor);
    self_test::note(|trial| {
        (trial.instance, trial.subscriptions) = (instance, trial.subscriptions + 1)
    });
    let range = start.addr()..start.addr().saturating_add(length);
    let is_admitted = ledger::with(|ledger| ledger.admit_imported(&range))
        .unwrap_or_else(|| length != 0 && instance.is_some_and(|it| admit_unseen(it, &range)));
    if !is_admitted {
        return -libc::ENOSYS;
    }
    // SAFETY: These are our caller's arguments.
    unsafe {
        theirs(monitor)
            .subscribe
            .map_or(0, |real| real(monitor, start, length))
    }
}

unsafe extern "C" fn unsubscribe(
    monitor: *mut fid_mem_monitor,
    start: *const c_void,
    length: usize,
) {
    // SAFETY: These are our caller's arguments.
    unsafe {
        if let Some(real) = theirs(monitor).unsubscribe {
            real(monitor, start, length);
        }
    }
}

unsafe extern "C" fn valid(
    monitor: *mut fid_mem_monitor,
    start: *const c_void,
    length: usize,
) -> bool {
    // SAFETY: These are our caller's arguments.
    unsafe {
        match protect::is_quiet(Stack::Libfabric) {
            true => theirs(monitor)
                .valid
                .is_none_or(|real| real(monitor, start, length)),
            false => check(monitor, start, length),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn check(
    monitor: *mut fid_mem_monitor,
    start: *const c_void,
    length: usize,
) -> bool {
    self_test::note(|trial| trial.checks += 1);
    let range = start.addr()..start.addr().saturating_add(length);
    ledger::with(|ledger| Some(ledger.check_imported(&range))) == Some(true)
        // SAFETY: These are our caller's arguments.
        && unsafe { theirs(monitor).valid.is_none_or(|real| real(monitor, start, length)) }
}
