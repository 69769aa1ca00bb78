// SPDX-License-Identifier: BSD-2-Clause

//! Checks what UCX's caches find, for which UCX has no hook.
//!
//! UCP finds a region by an inlined lookup that calls `ucs_pgtable_lookup`, and failing that by
//! `ucs_rcache_get`, which can also find one without it. So both are checked. UCX may put an
//! eviction off, so a region is out of reach only once it has left its table.

use std::{cell::Cell, mem::transmute, ptr::null_mut};

use super::{
    cache::{CACHES, Evict, FRESH, GET, Get, is_served_table, range_of},
    layout::{Cache, Region, Shape, Status, UCS_ERR_UNSUPPORTED, UCS_OK},
};
use crate::{
    ledger::{self, Place, Stack, gate},
    loader::{Library, Shortcut, symbols},
    policy::{audit, protect},
    process,
};

type Lookup = unsafe extern "C" fn(usize, usize) -> *mut Region;
type Remove = unsafe extern "C" fn(usize, *mut Region) -> Status;

symbols! { unsafe {
    LOOKUP: Lookup = c"ucs_pgtable_lookup";
    REMOVE: Remove = c"ucs_pgtable_remove";
}}

static ANY_LOOKUP: Shortcut<Lookup> = Shortcut::new();
static ANY_REMOVE: Shortcut<Remove> = Shortcut::new();
static ONLY_GET: Shortcut<Get> = Shortcut::new();

thread_local! {
    /// An audit judges the outer call alone.
    static IS_GETTING: Cell<bool> = const { Cell::new(false) };
}

/// The table of regions is the same in every copy of UCX.
pub(super) fn choose_shortcuts(libucs: Option<&Library>) {
    ANY_LOOKUP.set(libucs.and_then(|libucs| LOOKUP.in_library(libucs)));
    ANY_REMOVE.set(libucs.and_then(|libucs| REMOVE.in_library(libucs)));
    ONLY_GET.set(libucs.and_then(|_| GET.only()));
}

fn sweep() {
    protect::sweep(Stack::Ucx, |dead| {
        // SAFETY: `register` gave the ledger this function, which only looks the address up.
        unsafe { transmute::<usize, Evict>(dead.cache)(dead.middle, 1) };
        true
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucs_pgtable_remove(
    table: usize,
    region: *mut Region,
    caller: usize,
) -> Status {
    let Some(real) = ANY_REMOVE.get().or_else(|| REMOVE.for_caller(caller)) else {
        return UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: These are our caller's arguments.
    let status = unsafe { real(table, region) };
    if status == UCS_OK {
        ledger::with(|ledger| {
            ledger
                .named(region.addr())
                .map(|id| ledger.set_place(id, Place::Outside))
        });
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucs_pgtable_lookup(
    table: usize,
    address: usize,
    caller: usize,
) -> *mut Region {
    // SAFETY: These are our caller's arguments.
    unsafe {
        match ANY_LOOKUP.get() {
            Some(real) if protect::is_quiet(Stack::Ucx) => real(table, address),
            _ => checked_lookup(table, address, caller),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn checked_lookup(table: usize, address: usize, caller: usize) -> *mut Region {
    let Some(real) = ANY_LOOKUP.get().or_else(|| LOOKUP.for_caller(caller)) else {
        return null_mut();
    };
    // SAFETY: These are our caller's arguments.
    let search = || unsafe { real(table, address) };
    if process::is_audited() {
        let region = search();
        if !region.is_null() && !IS_GETTING.get() {
            audit::settle(None);
            audit::note_lookup(Stack::Ucx);
            // SAFETY: Our caller keeps the table from changing.
            let end = unsafe { range_of(region) }.end;
            audit::judge_search(Stack::Ucx, region.addr(), address..end);
        }
        return region;
    }
    if !gate::is_open_but_for_queued() {
        sweep();
    }
    let is_quiet = gate::is_open_but_for_queued();
    let region = search();
    // Our caller keeps the table from changing, so a region that it has is still counted.
    if is_quiet && !gate::may_be_queued(region.addr()) {
        Stack::Ucx.count_check();
        return region;
    }
    // UCX has other tables, such as one of the types of memory.
    if region.is_null() || protect::check(region.addr()).unwrap_or_else(|| !is_served_table(table))
    {
        return region;
    }
    null_mut()
}

/// The last argument is where the region goes. It is the sixth or the seventh, by the release.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucs_rcache_get(
    cache: Cache,
    address: usize,
    length: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
    seventh: usize,
) -> Status {
    let get = ONLY_GET
        .get()
        .filter(|_| gate::is_open(Stack::Ucx))
        .unwrap_or(checked_get);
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
    let known = CACHES.get(cache.addr());
    let Some(real) = known
        .map(|known| known.functions.get)
        .or_else(|| GET.first())
    else {
        return UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: These are our caller's arguments.
    let get = || unsafe { real(cache, address, length, fourth, fifth, sixth, seventh) };
    // This call empties the queue of evictions before it searches.
    let Some(known) = known.filter(|it| it.shape.is_some() && !gate::is_open_but_for_queued())
    else {
        return get();
    };
    let found = match known.shape {
        Some(Shape::AlignedByCache) => sixth,
        _ => seventh,
    } as *const *mut Region;
    // SAFETY: In a release that we know, a success stores a region and holds it.
    let found = || unsafe { *found };
    FRESH.set(null_mut());
    if process::is_audited() {
        audit::settle(Some(address));
        audit::note_lookup(Stack::Ucx);
        let outer = IS_GETTING.replace(true);
        let status = get();
        IS_GETTING.set(outer);
        if status == UCS_OK && found() != FRESH.get() {
            let range = address..address.saturating_add(length);
            audit::judge(Stack::Ucx, range, |ledger| ledger.named(found().addr()));
        }
        return status;
    }
    loop {
        sweep();
        let status = get();
        // One that was registered just now is good for this transfer.
        if status != UCS_OK
            || found() == FRESH.get()
            || protect::check(found().addr()) == Some(true)
        {
            return status;
        }
        // SAFETY: We hold the region, and our caller never sees it.
        unsafe {
            (known.functions.evict)((*found()).start, 1);
            (known.functions.put)(cache, found());
        }
    }
}
