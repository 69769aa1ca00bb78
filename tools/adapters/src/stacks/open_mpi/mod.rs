// SPDX-License-Identifier: BSD-2-Clause

//! Open MPI's own registration cache, which its `uct` and `ofi` byte transfer layers use.

pub(crate) mod cache;

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::{NonNull, null_mut},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ummunotify_job::stacks::OPEN_MPI;

use self::cache::{Module, Resources};
use super::Route;
use crate::{
    ledger::Stack,
    loader::{self, Library, symbols},
    policy::{protect, status},
    process::{self, voice::Reason},
};

/// A transfer layer makes its domain before its cache.
static HAS_A_DOMAIN: AtomicBool = AtomicBool::new(false);
static WHY_BENEATH: Reason = Reason::new();

/// The value of `opal_leave_pinned` that leaves the choice to Open MPI.
const UNDECIDED: c_int = -1;

symbols! { unsafe {
    LEAVE_PINNED: *mut c_int = c"opal_leave_pinned";
    LEAVE_PINNED_PIPELINE: *mut bool = c"opal_leave_pinned_pipeline";
    USES_THREADS: *const bool = c"opal_uses_threads";
    CREATE: unsafe extern "C" fn(*const c_char, *mut c_void, *const Resources) -> *mut Module =
        c"mca_rcache_base_module_create";
}}

/// Its transfer layers are libraries of their own, or parts of its main one.
pub(super) fn has_transfer_layers(library: &Library) -> bool {
    library.file_name().starts_with(b"mca_btl_") || library.is_named(OPEN_MPI.library)
}

pub(crate) fn note_domain() {
    HAS_A_DOMAIN.store(true, Relaxed);
}

pub(super) fn route() -> Route {
    WHY_BENEATH.get().map_or(Route::Announced, Route::Beneath)
}

/// Whether `library` is an Open MPI that makes its caches through us, and so may have its hooks.
pub(crate) fn may_have_hooks(library: &Library) -> bool {
    if !library.is_named(OPEN_MPI.library) {
        return false;
    }
    let layers = [
        c"mca_btl_uct_component",
        c"mca_btl_ofi_component",
        c"mca_btl_openib_component",
    ];
    let calls_itself = library.binding(CREATE.name).is_none()
        && layers
            .iter()
            .any(|layer| library.definition(layer).is_some());
    let is_bypassed = calls_itself || Library::any_ahead_defines(CREATE.name);
    if is_bypassed {
        WHY_BENEATH
            .set("it makes its cache past the adapter, as when it is linked with -Bsymbolic");
    }
    !is_bypassed
}

fn check_release(caller: usize) -> Result<(), String> {
    let address =
        loader::find(OPEN_MPI.version_symbol, caller).and_then(|it| NonNull::new(it as _));
    // SAFETY: That is the symbol that it reads, of a library that is in use.
    let series = address.and_then(|address| unsafe { (OPEN_MPI.read_version)(address) });
    match series.is_some_and(|series| OPEN_MPI.known.contains(&series)) {
        true => Ok(()),
        false => Err(OPEN_MPI.describe_unknown(series)),
    }
}

/// Open MPI has made a cache that keeps nothing.
fn cache_beneath(reason: &str) {
    if HAS_A_DOMAIN.load(Relaxed) && protect::engage(Stack::OpenMpi).is_ok() {
        WHY_BENEATH.set(reason);
    } else {
        status::report_uncached(Stack::OpenMpi, reason);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_mca_rcache_base_module_create(
    name: *const c_char,
    owner: *mut c_void,
    resources: *const Resources,
    caller: usize,
) -> *mut Module {
    loader::forget_unloaded();
    let Some(real) = CREATE.for_caller(caller) else {
        return null_mut();
    };
    // SAFETY: Our caller's other arguments, with its resources or a changed copy of them.
    let create = |resources| unsafe { real(name, owner, resources) };
    // SAFETY: Our caller passes a C string.
    if unsafe { CStr::from_ptr(name) } != c"grdma" {
        return create(resources);
    }
    let settings = LEAVE_PINNED
        .for_caller(caller)
        .zip(LEAVE_PINNED_PIPELINE.for_caller(caller));
    let Some((leave_pinned, pipeline)) = settings else {
        status::report_left_alone(Stack::OpenMpi, "it has no opal_leave_pinned");
        return create(resources);
    };
    let why_not = check_release(caller).and_then(|()| match process::is_audited() {
        true => Ok(()),
        false => protect::engage(Stack::OpenMpi).map_err(|error| error.to_string()),
    });
    // SAFETY: Open MPI makes its caches while it starts up, on one thread, and itself reads and
    // writes these variables then. `check_release` admits only releases that take these structures.
    unsafe {
        let has_threads = USES_THREADS.for_caller(caller).is_none_or(|it| *it);
        cache::HAS_THREADS.fetch_or(has_threads, Relaxed);
        let served = why_not.and_then(|()| {
            cache::create(*resources, create).ok_or_else(|| "it has too many caches".into())
        });
        match served {
            Ok(module) if *leave_pinned == UNDECIDED && !*pipeline && !process::is_audited() => {
                cache_beneath("its hooks are off");
                module
            }
            Ok(module) => module,
            Err(_) if process::is_audited() => create(resources),
            Err(reason) if process::falls_back_to_hooks() => {
                status::report_left_alone(Stack::OpenMpi, reason);
                create(resources)
            }
            Err(reason) => {
                cache_beneath(&reason);
                (*leave_pinned, *pipeline) = (0, false);
                create(resources)
            }
        }
    }
}
