// SPDX-License-Identifier: BSD-2-Clause

//! UCX, which has no hook on its lookup path.
//!
//! UCP finds a region by an inlined lookup that calls `ucs_pgtable_lookup`, and failing that by
//! `ucs_rcache_get`, which can also find one without it. So both are checked. The cache's own
//! callbacks are wrapped, to watch each region before it is pinned.

#[rustfmt::skip]
mod sys;

use std::{
    cell::Cell,
    ffi::{c_char, c_int, c_void},
    ops::Range,
    ptr::null_mut,
    sync::OnceLock,
};

use ummunotify_job::{notices::Notice, stacks};

use self::sys::{ucs_rcache_ops, ucs_rcache_params, ucs_rcache_region, ucs_rcache_t, ucs_status_t};
use crate::core::{
    adapter::Adapter,
    process,
    symbols::symbols,
    watcher::{Key, Watcher},
};

pub(super) struct Ucx;

impl Adapter for Ucx {
    fn is_engaged(&self) -> bool {
        WATCHER.is_engaged()
    }

    fn summary(&self) -> Option<Notice<'_>> {
        WATCHER.summary()
    }
}

static WATCHER: Watcher = Watcher::new(&stacks::UCX);

const VM_UNMAPPED: c_int = sys::UCM_EVENT_VM_UNMAPPED as c_int;

thread_local! {
    /// The region that this thread registered last.
    static FRESH: Cell<*mut ucs_rcache_region> = const { Cell::new(null_mut()) };
}

type Create = unsafe extern "C" fn(
    *const ucs_rcache_params,
    *const c_char,
    *mut c_void,
    *mut *mut ucs_rcache_t,
) -> ucs_status_t;
type Get = unsafe extern "C" fn(
    *mut ucs_rcache_t,
    usize,
    usize,
    usize,
    usize,
    usize,
    *mut *mut ucs_rcache_region,
) -> ucs_status_t;

symbols! {
    CREATE: Create = "libucs", c"ucs_rcache_create";
    GET: Get = "libucs", c"ucs_rcache_get";
    PUT: unsafe extern "C" fn(*mut ucs_rcache_t, *mut ucs_rcache_region) =
        "libucs", c"ucs_rcache_region_put";
    LOOKUP: unsafe extern "C" fn(*const c_void, usize) -> *mut ucs_rcache_region =
        "libucs", c"ucs_pgtable_lookup";
    SET_EXTERNAL_EVENT: unsafe extern "C" fn(c_int) = "libucm", c"ucm_set_external_event";
    TEST_EVENTS: unsafe extern "C" fn(c_int) -> ucs_status_t = "libucm", c"ucm_test_events";
    TEST_EXTERNAL_EVENTS: unsafe extern "C" fn(c_int) -> ucs_status_t =
        "libucm", c"ucm_test_external_events";
    VM_MUNMAP: unsafe extern "C" fn(usize, usize) = "libucm", c"ucm_vm_munmap";
}

fn key(region: *mut ucs_rcache_region) -> Key {
    (region as usize, 0)
}

/// The addresses of the caches that we wrapped. It takes no lock, so a fork child can read it.
struct Caches(OnceLock<(usize, Box<Caches>)>);

static OURS: Caches = Caches(OnceLock::new());

impl Caches {
    fn add(&self, cache: usize) {
        let (first, rest) = self
            .0
            .get_or_init(|| (cache, Box::new(Self(OnceLock::new()))));
        if *first != cache {
            rest.add(cache);
        }
    }

    fn contains(&self, cache: usize) -> bool {
        self.0
            .get()
            .is_some_and(|(first, rest)| *first == cache || rest.contains(cache))
    }
}

/// Our table of callbacks for a cache, and what it stands in for.
#[repr(C)]
struct Wrapped {
    table: ucs_rcache_ops,
    original: ucs_rcache_ops,
    context: *mut c_void,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_rcache_create(
    parameters: *const ucs_rcache_params,
    name: *const c_char,
    statistics: *mut c_void,
    cache: *mut *mut ucs_rcache_t,
) -> ucs_status_t {
    let Some(create) = CREATE.get() else {
        return sys::UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: Our caller's other arguments, with its parameters or a changed copy of them.
    let create = |parameters| unsafe { create(parameters, name, statistics, cache) };
    if process::is_audited() {
        return create(parameters);
    }
    let Some((_, set_external_event)) = WATCHER.engage().zip(SET_EXTERNAL_EVENT.get()) else {
        // UCX then registers for each transfer.
        return sys::UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: Our caller passes live parameters with a table, and `engage` has checked that this
    // version of UCX has the layouts that we were built against.
    let (given, original) = unsafe { (*parameters, *(*parameters).ops) };
    if given.ucm_events & VM_UNMAPPED == 0 {
        // It caches something other than this process's memory.
        return create(parameters);
    }
    // SAFETY: It takes any events. From now on UCX installs no hooks for this one.
    unsafe { set_external_event(VM_UNMAPPED) };
    let wrapped = Box::into_raw(Box::new(Wrapped {
        table: ucs_rcache_ops {
            mem_reg: Some(register),
            mem_dereg: Some(deregister),
            merge: Some(merge),
            dump_region: Some(dump),
        },
        original,
        context: given.context,
    }));
    let status = create(&ucs_rcache_params {
        ops: wrapped.cast(),
        context: wrapped.cast(),
        ..given
    });
    if status == sys::UCS_OK {
        // SAFETY: A success stores the cache.
        OURS.add(unsafe { *cache } as usize);
    }
    status
}

unsafe extern "C" fn register(
    wrapped: *mut c_void,
    cache: *mut ucs_rcache_t,
    argument: *mut c_void,
    region: *mut ucs_rcache_region,
    flags: u16,
) -> ucs_status_t {
    // SAFETY: The context is the one that we gave, and the region is live.
    let (wrapped, range) = unsafe { (&*wrapped.cast::<Wrapped>(), range_of(region)) };
    let watch = WATCHER.watch(range);
    let status = wrapped
        .original
        .mem_reg
        .map_or(sys::UCS_ERR_UNSUPPORTED, |real| {
            // SAFETY: UCX's arguments, with the context that the callback expects.
            unsafe { real(wrapped.context, cache, argument, region, flags) }
        });
    if status == sys::UCS_OK {
        WATCHER.track(key(region), watch);
        FRESH.set(region);
    }
    status
}

/// Defines a callback that passes its arguments on, with the context that the original expects.
macro_rules! forward {
    ($name:ident => $original:ident($($argument:ident: $type:ty),*) $($first:expr)?) => {
        unsafe extern "C" fn $name(wrapped: *mut c_void, $($argument: $type),*) {
            $($first;)?
            // SAFETY: The context is the one that we gave, and the arguments are UCX's.
            unsafe {
                let wrapped = &*wrapped.cast::<Wrapped>();
                if let Some(real) = wrapped.original.$original {
                    real(wrapped.context, $($argument),*);
                }
            }
        }
    };
}

forward!(deregister => mem_dereg(
    cache: *mut ucs_rcache_t, region: *mut ucs_rcache_region
) WATCHER.untrack(key(region)));
forward!(merge => merge(
    cache: *mut ucs_rcache_t, argument: *mut c_void, region: *mut ucs_rcache_region
));
forward!(dump => dump_region(
    cache: *mut ucs_rcache_t, region: *mut ucs_rcache_region, text: *mut c_char, size: usize
));

/// # Safety
///
/// The region is live.
unsafe fn range_of(region: *mut ucs_rcache_region) -> Range<usize> {
    // SAFETY: The caller vouches for it.
    unsafe { (*region).super_.start as usize..(*region).super_.end as usize }
}

/// UCX takes this event in any context, and queues it if its cache is locked.
fn evict(dead: Range<usize>) {
    if let Some(tell) = VM_MUNMAP.get() {
        // SAFETY: It only looks the addresses up.
        unsafe { tell(dead.start, dead.len()) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_pgtable_lookup(
    table: *const c_void,
    address: usize,
) -> *mut ucs_rcache_region {
    WATCHER.sweep(evict);
    // SAFETY: These are our caller's arguments.
    let region = unsafe { LOOKUP.get().map_or(null_mut(), |real| real(table, address)) };
    if !region.is_null() && WATCHER.check(key(region)) == Some(false) {
        return null_mut();
    }
    region
}

/// Other versions have other arguments, but no more of them, and all are passed on as words.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_rcache_get(
    cache: *mut ucs_rcache_t,
    address: usize,
    length: usize,
    alignment: usize,
    protection: usize,
    argument: usize,
    found: *mut *mut ucs_rcache_region,
) -> ucs_status_t {
    let Some((get, put)) = GET.get().zip(PUT.get()) else {
        return sys::UCS_ERR_UNSUPPORTED;
    };
    WATCHER.sweep(evict);
    loop {
        FRESH.set(null_mut());
        // SAFETY: These are our caller's arguments.
        let status = unsafe {
            get(
                cache, address, length, alignment, protection, argument, found,
            )
        };
        if status != sys::UCS_OK || !OURS.contains(cache as usize) {
            return status;
        }
        // SAFETY: In the version that we serve, a success stores a region and holds it.
        let (region, range) = unsafe { (*found, range_of(*found)) };
        if WATCHER.check(key(region)) != Some(false) {
            return status;
        }
        evict(range);
        // One that was registered just now is good for this transfer.
        if region == FRESH.get() {
            return status;
        }
        // SAFETY: We hold the region, and our caller never sees it.
        unsafe { put(cache, region) };
    }
}

/// Open MPI asks whether unmapping raises an event, and warns of corruption if not. It raises
/// none, and the cache no longer needs one.
///
/// # Safety
///
/// `real` is one of UCX's two functions that test events.
unsafe fn test_events(
    real: Option<unsafe extern "C" fn(c_int) -> ucs_status_t>,
    events: c_int,
) -> ucs_status_t {
    if events == VM_UNMAPPED && WATCHER.is_engaged() {
        return sys::UCS_OK;
    }
    // SAFETY: The caller vouches for the function, which takes any events.
    real.map_or(sys::UCS_ERR_UNSUPPORTED, |real| unsafe { real(events) })
}

#[unsafe(no_mangle)]
extern "C" fn ucm_test_events(events: c_int) -> ucs_status_t {
    // SAFETY: It is one of the two.
    unsafe { test_events(TEST_EVENTS.get(), events) }
}

#[unsafe(no_mangle)]
extern "C" fn ucm_test_external_events(events: c_int) -> ucs_status_t {
    // SAFETY: It is one of the two.
    unsafe { test_events(TEST_EXTERNAL_EVENTS.get(), events) }
}
