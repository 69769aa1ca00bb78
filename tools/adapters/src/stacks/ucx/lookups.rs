// SPDX-License-Identifier: BSD-2-Clause

//! Checks what UCX's caches find, for which UCX has no hook.
//!
//! UCP finds a region by an inlined lookup that calls `ucs_pgtable_lookup`, and failing that by
//! `ucs_rcache_get`, which can also find one without it. So both are checked. UCX may put an
//! eviction off, so a region is out of reach only once it has left its table.

use std::{ffi::c_void, ptr::null_mut};

use super::{
    audit,
    callbacks::{FRESH, WATCHER, range_of},
    instance::{Instance, WRAPPED, instance_of},
    layout::{Cache, Region, Shape, Status, UCS_ERR_UNSUPPORTED, UCS_OK},
};
use crate::core::{process, symbols::symbols};

symbols! { unsafe {
    // The table is the same in every copy.
    LOOKUP: unsafe extern "C" fn(*const c_void, usize) -> *mut Region =
        "libucs", c"ucs_pgtable_lookup";
    REMOVE: unsafe extern "C" fn(*mut c_void, *mut Region) -> Status =
        "libucs", c"ucs_pgtable_remove";
}}

/// Finds now what lookups will need.
pub(super) fn prepare() {
    LOOKUP.get();
    REMOVE.get();
}

fn sweep() {
    WATCHER.sweep(|dead| {
        Instance::all().for_each(|ucx| ucx.evict(&(dead.middle()..dead.middle() + 1)));
    });
}

pub(super) fn sweep_in_background() {
    let is_safe = |ucx: &Instance| ucx.layout.is_some_and(|it| it.takes_events_from_any_thread);
    if Instance::all().all(is_safe) {
        sweep();
        // UCX looks at how much it has queued only when the next event comes.
        Instance::all().for_each(|ucx| ucx.evict(&(0..1)));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_pgtable_remove(table: *mut c_void, region: *mut Region) -> Status {
    // SAFETY: These are our caller's arguments.
    let status = unsafe {
        REMOVE
            .get()
            .map_or(UCS_ERR_UNSUPPORTED, |real| real(table, region))
    };
    if status == UCS_OK {
        WATCHER.note_out_of_reach(region.addr());
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_pgtable_lookup(table: *const c_void, address: usize) -> *mut Region {
    let real = LOOKUP.found().filter(|_| WATCHER.is_quiet());
    // SAFETY: These are our caller's arguments.
    unsafe { real.unwrap_or(checked_lookup)(table, address) }
}

unsafe extern "C" fn checked_lookup(table: *const c_void, address: usize) -> *mut Region {
    // SAFETY: These are our caller's arguments.
    let search = || unsafe { LOOKUP.get().map_or(null_mut(), |real| real(table, address)) };
    if WATCHER.is_quiet_counted() {
        return search();
    }
    sweep();
    let region = search();
    if !region.is_null() && process::is_audited() {
        // SAFETY: Our caller keeps the table from changing.
        audit::note_search(region, address, unsafe { range_of(region) }.end);
    }
    match !region.is_null() && WATCHER.check(region.addr()) == Some(false) {
        true => null_mut(),
        false => region,
    }
}

/// The last argument is where the region goes. It is the sixth or the seventh, by the release.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_rcache_get(
    cache: Cache,
    address: usize,
    length: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
    seventh: usize,
) -> Status {
    let real = Instance::only().filter(|_| WATCHER.is_quiet());
    let get = real.map_or(checked_get as _, |ucx| ucx.get);
    // SAFETY: These are our caller's arguments.
    unsafe { get(cache, address, length, fourth, fifth, sixth, seventh) }
}

unsafe extern "C" fn checked_get(
    cache: Cache,
    address: usize,
    length: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
    seventh: usize,
) -> Status {
    // SAFETY: These are our caller's arguments.
    let get = |ucx: &Instance| unsafe {
        (ucx.get)(cache, address, length, fourth, fifth, sixth, seventh)
    };
    let is_quiet = WATCHER.is_quiet() || WATCHER.is_quiet_counted();
    let Some(ucx) = WRAPPED.get(cache.addr()).filter(|_| !is_quiet) else {
        return instance_of(cache).map_or(UCS_ERR_UNSUPPORTED, get);
    };
    let found = match ucx.layout.map(|layout| layout.shape) {
        Some(Shape::AlignedByCache) => sixth,
        _ => seventh,
    } as *const *mut Region;
    let mut status = UCS_OK;
    let mut get_region = || {
        FRESH.set(null_mut());
        status = get(ucx);
        // SAFETY: A wrapped cache is of a release that we know. There, a success stores a region
        // and holds it.
        (status == UCS_OK).then(|| unsafe { *found })
    };
    if process::is_audited() {
        let cached = || get_region().filter(|region| *region != FRESH.get());
        audit::get(address..address.saturating_add(length), cached);
        return status;
    }
    sweep();
    while let Some(region) = get_region().filter(|it| WATCHER.check(it.addr()) == Some(false)) {
        // SAFETY: We hold the region.
        ucx.evict(&unsafe { range_of(region) });
        // One that was registered just now is good for this transfer.
        if region == FRESH.get() {
            break;
        }
        // SAFETY: We hold the region, and our caller never sees it.
        unsafe { (ucx.put)(cache, region) };
    }
    status
}
