// SPDX-License-Identifier: BSD-2-Clause

//! UCX, whose caches are made with our `callbacks` and searched through our `lookups`.

mod audit;
mod callbacks;
mod insistence;
mod instance;
pub(crate) mod layout;
mod lookups;
pub(crate) mod mapping;

use std::{
    ffi::{c_char, c_void},
    sync::OnceLock,
};

use ummunotify_job::{
    notices::Notice,
    stacks::{Stack, UCX},
};

use self::{
    callbacks::WATCHER,
    instance::{Instance, UNTOUCHED, WRAPPED, instance_of},
    layout::{
        Cache, Parameters, Shape, Status, UCM_EVENT_FLAG_NO_INSTALL, UCM_EVENT_VM_UNMAPPED,
        UCS_ERR_UNSUPPORTED, UCS_OK,
    },
};
use crate::core::{
    adapter::{Adapter, Route},
    library::Library,
    process,
    table::Table,
};

/// Why UCX could not make a cache that it wanted.
static WHY_NO_CACHE: OnceLock<String> = OnceLock::new();

pub(super) struct Ucx;

impl Adapter for Ucx {
    fn stack(&self) -> &'static Stack {
        &UCX
    }

    /// A library that uses only the lower half, UCT, does its own caching.
    fn owns(&self, callers: &[Library]) -> bool {
        let is_uct = |library: &Library| library.file_name().starts_with(b"libuct");
        let user = callers.iter().find(|library| !is_uct(library));
        callers.first().is_some_and(is_uct) && user.is_none_or(|user| user.is_named(UCX.library))
    }

    fn is_bypassed_by(&self, library: &Library) -> bool {
        library.is_named(UCX.library) && library.is_bound_to("libucs", c"ucs_rcache_create")
    }

    fn route(&self, _: &Library) -> Route {
        match WHY_NO_CACHE.get() {
            _ if process::is_audited() => Route::Adapter,
            Some(reason) => Route::Beneath(reason),
            None if WRAPPED.values().next().is_some() => Route::Watched,
            None => Route::Adapter,
        }
    }

    fn is_engaged(&self) -> bool {
        WATCHER.is_engaged()
    }

    fn summary(&self) -> Option<Notice<'_>> {
        match process::is_audited() {
            true => audit::summary(),
            false => WATCHER.summary(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_rcache_create(
    parameters: *const c_void,
    name: *const c_char,
    statistics: *mut c_void,
    cache: *mut Cache,
) -> Status {
    let Some(ucx) = Instance::of_caller() else {
        return UCS_ERR_UNSUPPORTED;
    };
    lookups::prepare();
    mapping::prepare();
    let create = |parameters, table: &Table<Instance>| {
        // SAFETY: Our caller's other arguments, with its parameters or a changed copy of them. A
        // success stores the cache.
        unsafe {
            let status = (ucx.create)(parameters, name, statistics, cache);
            if status == UCS_OK {
                table.insert((*cache).addr(), ucx);
            }
            status
        }
    };
    // SAFETY: Our caller passes live parameters, which in this release have this shape.
    unsafe {
        match ucx.layout.map(|layout| layout.shape) {
            Some(Shape::AlignedByCache) => create_known::<2, 0>(ucx, parameters, create),
            Some(Shape::AlignedByLookup) => create_known::<0, 0>(ucx, parameters, create),
            Some(Shape::Merging) => create_known::<0, 1>(ucx, parameters, create),
            None if process::is_audited() => create(parameters, &UNTOUCHED),
            None => judge_unknown(ucx, create(parameters, &UNTOUCHED)),
        }
    }
}

/// With no device the cache is still made, because UCX can be told to insist on one. No region in
/// it is then ever found again.
///
/// # Safety
///
/// `parameters` is a live `Parameters<ALIGNMENTS>`, whose table is an `Operations<MERGES>`.
unsafe fn create_known<const ALIGNMENTS: usize, const MERGES: usize>(
    ucx: &Instance,
    parameters: *const c_void,
    create: impl Fn(*const c_void, &Table<Instance>) -> Status,
) -> Status {
    // SAFETY: The caller vouches for it.
    let given = unsafe { parameters.cast::<Parameters<ALIGNMENTS>>().read() };
    if given.ucm_events & UCM_EVENT_VM_UNMAPPED == 0 {
        // It caches something other than this process's memory, as for XPMEM or gdrcopy.
        return create(parameters, &UNTOUCHED);
    }
    if process::is_audited() {
        // SAFETY: The caller vouches for the table.
        let observed = unsafe { callbacks::wrap::<ALIGNMENTS, MERGES>(given) };
        return create((&raw const observed).cast(), &WRAPPED);
    }
    if ucx
        .layout
        .is_some_and(|layout| layout.takes_events_from_any_thread)
    {
        WATCHER.sweep_in_background(lookups::sweep_in_background);
    }
    match WATCHER.engage() {
        Err(reason) if process::falls_back_to_hooks() => {
            WATCHER.report_left_alone(reason);
            return create(parameters, &UNTOUCHED);
        }
        Err(reason) => WATCHER.report_uncached(reason),
        Ok(_) => {}
    }
    // This cache alone does without the hooks for unmapping. Any other subscriber to that event has
    // them installed, or is refused. The hooks for freeing a GPU's memory are still needed.
    let other_events = given.ucm_events & !UCM_EVENT_VM_UNMAPPED;
    let status = if other_events == 0 || ucx.install_hooks(other_events) {
        let ours = Parameters {
            ucm_events: given.ucm_events | UCM_EVENT_FLAG_NO_INSTALL,
            // SAFETY: The caller vouches for the table.
            ..unsafe { callbacks::wrap::<ALIGNMENTS, MERGES>(given) }
        };
        create((&raw const ours).cast(), &WRAPPED)
    } else {
        UCS_ERR_UNSUPPORTED
    };
    if status != UCS_OK {
        let _ = WHY_NO_CACHE.set("it could not make its cache, as with UCX_MEM_EVENTS=no".into());
    }
    status
}

/// With its hooks off, UCX makes only those caches that need no events.
fn judge_unknown(ucx: &Instance, status: Status) -> Status {
    let reason = UCX.describe_unknown(ucx.series);
    if status != UCS_OK {
        let _ = WHY_NO_CACHE.set(reason);
        insistence::WAS_REFUSED.set(true);
    } else if ucx.install_hooks(UCM_EVENT_VM_UNMAPPED) {
        WATCHER.report_left_alone(&reason);
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucs_rcache_destroy(cache: Cache) {
    if let Some(ucx) = instance_of(cache) {
        WRAPPED.remove(cache.addr());
        UNTOUCHED.remove(cache.addr());
        // SAFETY: This is our caller's argument.
        unsafe { (ucx.destroy)(cache) };
    }
}
