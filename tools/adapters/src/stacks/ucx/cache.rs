// SPDX-License-Identifier: BSD-2-Clause

//! Wraps the callbacks of a cache, to record each region before it is pinned.

use std::{
    cell::Cell,
    ffi::{c_char, c_void},
    ops::Range,
    ptr::{from_ref, null_mut},
};

use super::layout::{
    Cache, Operations, Parameters, Region, Shape, Status, UCM_EVENT_VM_UNMAPPED,
    UCS_ERR_UNSUPPORTED, UCS_OK,
};
use crate::{
    ledger::{Place, Stack},
    loader::{Library, symbols},
    policy::protect,
    process::table::Table,
};

/// Releases differ in its arguments, but none has more, and each is passed as a word.
pub(super) type Get =
    unsafe extern "C" fn(Cache, usize, usize, usize, usize, usize, usize) -> Status;
/// `ucm_vm_munmap`. UCX takes this event in any context, and queues it if its cache is locked.
pub(super) type Evict = unsafe extern "C" fn(usize, usize);

symbols! { unsafe {
    pub(super) GET: Get = c"ucs_rcache_get";
    pub(super) DESTROY: unsafe extern "C" fn(Cache) = c"ucs_rcache_destroy";
    PUT: unsafe extern "C" fn(Cache, *mut Region) = c"ucs_rcache_region_put";
    EVICT: Evict = c"ucm_vm_munmap";
}}

/// Of one copy of UCX. Python's extensions can each bring their own.
#[derive(Clone, Copy)]
pub(super) struct Functions {
    pub(super) destroy: unsafe extern "C" fn(Cache),
    pub(super) get: Get,
    pub(super) put: unsafe extern "C" fn(Cache, *mut Region),
    pub(super) evict: Evict,
}

impl Functions {
    pub(super) fn of(libucs: &Library) -> Option<Self> {
        let caller = libucs.span.start;
        Some(Self {
            destroy: DESTROY.for_caller(caller)?,
            get: GET.for_caller(caller)?,
            put: PUT.for_caller(caller)?,
            evict: EVICT.for_caller(caller)?,
        })
    }
}

/// A cache, and the context that our callbacks get.
pub(super) struct Known {
    pub(super) functions: Functions,
    /// `None` unless its callbacks are ours.
    pub(super) shape: Option<Shape>,
    operations: Operations<1>,
    context: usize,
}

/// By the address of the cache. The tag is an address in its libucs, plus one if we serve it.
pub(super) static CACHES: Table<Known> = Table::new();

thread_local! {
    /// The region that this thread registered last.
    pub(super) static FRESH: Cell<*mut Region> = const { Cell::new(null_mut()) };
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the callback by which one of our caches registers a region.
pub(crate) fn is_registering() -> bool {
    IS_REGISTERING.get()
}

fn tag(functions: Functions, is_served: bool) -> usize {
    (functions.destroy as usize & !1) + usize::from(is_served)
}

/// Whether this is the table of regions of a cache that we serve. A cache starts with its
/// parameters, a lock and that table.
pub(super) fn is_served_table(table: usize) -> bool {
    const MOST_BEFORE_TABLE: usize = 192;
    CACHES
        .rows()
        .any(|row| row.tag() & 1 != 0 && table.wrapping_sub(row.key()) <= MOST_BEFORE_TABLE)
}

/// Otherwise it caches the memory of peers or of a device, as for XPMEM or gdrcopy.
///
/// # Safety
///
/// `parameters` are live, and have this shape.
pub(super) unsafe fn is_of_our_memory(shape: Shape, parameters: *const c_void) -> bool {
    // SAFETY: The caller vouches for it.
    let events = unsafe {
        match shape {
            Shape::AlignedByCache => (*parameters.cast::<Parameters<2>>()).ucm_events,
            _ => (*parameters.cast::<Parameters<0>>()).ucm_events,
        }
    };
    events & UCM_EVENT_VM_UNMAPPED != 0
}

pub(super) fn create_untouched(
    functions: Functions,
    create: impl FnOnce() -> Result<Cache, Status>,
) -> Result<Cache, Status> {
    let cache = create()?;
    let operations = Operations {
        mem_reg: None,
        mem_dereg: None,
        merge: [None],
        dump_region: None,
    };
    let known = Known {
        functions,
        shape: None,
        operations,
        context: 0,
    };
    CACHES.insert(cache.addr(), tag(functions, false), known);
    Ok(cache)
}

/// # Safety
///
/// `parameters` are live, and have this shape. `create` takes such parameters.
pub(super) unsafe fn create_served(
    functions: Functions,
    shape: Shape,
    parameters: *const c_void,
    create: impl FnOnce(*const c_void) -> Result<Cache, Status>,
) -> Result<Cache, Status> {
    // SAFETY: The caller vouches for it.
    unsafe {
        match shape {
            Shape::AlignedByCache => wrap::<2, 0>(functions, shape, *parameters.cast(), create),
            Shape::AlignedByLookup => wrap::<0, 0>(functions, shape, *parameters.cast(), create),
            Shape::Merging => wrap::<0, 1>(functions, shape, *parameters.cast(), create),
        }
    }
}

/// # Safety
///
/// `given.ops` is a live `Operations<MERGES>`.
unsafe fn wrap<const ALIGNMENTS: usize, const MERGES: usize>(
    functions: Functions,
    shape: Shape,
    given: Parameters<ALIGNMENTS>,
    create: impl FnOnce(*const c_void) -> Result<Cache, Status>,
) -> Result<Cache, Status> {
    // SAFETY: The caller vouches for it.
    let theirs = unsafe { given.ops.cast::<Operations<MERGES>>().read() };
    let known = Known {
        functions,
        shape: Some(shape),
        operations: Operations {
            mem_reg: theirs.mem_reg,
            mem_dereg: theirs.mem_dereg,
            merge: [theirs.merge.first().copied().flatten()],
            dump_region: theirs.dump_region,
        },
        context: given.context.expose_provenance(),
    };
    let row = CACHES
        .reserve(tag(functions, true), known)
        .ok_or(UCS_ERR_UNSUPPORTED)?;
    let ours: &'static Operations<MERGES> = &const {
        Operations {
            mem_reg: Some(register),
            mem_dereg: Some(deregister),
            merge: [Some(merge); MERGES],
            dump_region: Some(dump),
        }
    };
    let wrapped = Parameters {
        ops: from_ref(ours).cast(),
        context: from_ref::<Known>(row).cast_mut().cast(),
        ..given
    };
    let made = create((&raw const wrapped).cast());
    match made {
        Ok(cache) => row.publish(cache.addr()),
        // SAFETY: No cache has the row.
        Err(_) => unsafe { row.release() },
    }
    made
}

/// # Safety
///
/// The region is live.
pub(super) unsafe fn range_of(region: *mut Region) -> Range<usize> {
    // SAFETY: The caller vouches for it.
    unsafe { (*region).start..(*region).end }
}

/// UCX has put the region in its table already, and keeps that locked.
unsafe extern "C" fn register(
    known: *mut c_void,
    cache: Cache,
    argument: *mut c_void,
    region: *mut Region,
    flags: u16,
) -> Status {
    // SAFETY: The context is the one that `wrap` gave, and UCX passes a live region.
    let (known, range) = unsafe { (&*known.cast::<Known>(), range_of(region)) };
    protect::begin(
        Stack::Ucx,
        region.addr(),
        known.functions.evict as usize,
        range,
        Place::Inside,
    );
    let outer = IS_REGISTERING.replace(true);
    let status = known
        .operations
        .mem_reg
        .map_or(UCS_ERR_UNSUPPORTED, |real| {
            // SAFETY: UCX's arguments, with the context that the callback expects.
            unsafe { real(known.context as _, cache, argument, region, flags) }
        });
    IS_REGISTERING.set(outer);
    match status {
        UCS_OK => FRESH.set(region),
        _ => protect::end(region.addr()),
    }
    status
}

/// Defines a callback that passes its arguments on, with the context that the original expects.
macro_rules! forward {
    (
        $name:ident($($argument:ident: $type:ty),*)
        to $field:ident $([$index:literal])? $(after $first:expr)?
    ) => {
        unsafe extern "C" fn $name(known: *mut c_void, $($argument: $type),*) {
            $($first;)?
            // SAFETY: The context is the one that `wrap` gave, and the arguments are UCX's.
            unsafe {
                let known = &*known.cast::<Known>();
                if let Some(real) = known.operations.$field$([$index])? {
                    real(known.context as _, $($argument),*);
                }
            }
        }
    };
}

forward!(deregister(cache: Cache, region: *mut Region) to mem_dereg
    after protect::end(region.addr()));
forward!(merge(cache: Cache, argument: *mut c_void, region: *mut Region) to merge[0]);
forward!(dump(cache: Cache, region: *mut Region, text: *mut c_char, size: usize) to dump_region);
