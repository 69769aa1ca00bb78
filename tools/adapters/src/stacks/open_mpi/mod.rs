// SPDX-License-Identifier: BSD-2-Clause

//! Open MPI's own registration cache, which its `uct` and `ofi` byte transfer layers use.
//!
//! Every lookup passes through `mca_rcache_base_vma_iterate` or `_find`. Nothing here depends on
//! the layout of a registration, which changes with Open MPI's build options.

pub(crate) mod callbacks;
mod lookups;

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::null_mut,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ummunotify_job::{
    notices::Notice,
    stacks::{OPEN_MPI, Stack},
};

use self::callbacks::{
    AUDIT, IS_REGISTERING, IS_SERVING, Resources, WATCHER, deregister, register,
};
use crate::core::{
    adapter::{Adapter, Route},
    library::Library,
    process,
    symbols::{self, symbols},
};

pub(super) struct OpenMpi;

impl Adapter for OpenMpi {
    fn stack(&self) -> &'static Stack {
        &OPEN_MPI
    }

    /// Its transfer layers are libraries of their own, or parts of its main one. That for `uct` has
    /// UCX's lower half make its domains.
    fn owns(&self, callers: &[Library]) -> bool {
        let mut callers = callers.iter();
        let user = callers.find(|library| !library.file_name().starts_with(b"libuct"));
        user.is_some_and(|it| {
            it.file_name().starts_with(b"mca_btl_") || it.is_named(OPEN_MPI.library)
        })
    }

    fn note_domain(&self) {
        HAS_A_DOMAIN.store(true, Relaxed);
    }

    fn route(&self, _: &Library) -> Route {
        match WHY_BENEATH.get() {
            Some(reason) => Route::Beneath(reason),
            None if IS_SERVING.load(Relaxed) => Route::Watched,
            None => Route::Adapter,
        }
    }

    fn is_engaged(&self) -> bool {
        WATCHER.is_engaged()
    }

    fn is_registering(&self) -> bool {
        IS_REGISTERING.get()
    }

    fn summary(&self) -> Option<Notice<'_>> {
        WATCHER.summary().or_else(|| AUDIT.summary())
    }

    fn before_window_use(&self) {
        if !WATCHER.is_quiet() {
            lookups::sweep();
        }
    }
}

/// A transfer layer makes its domain before its cache.
static HAS_A_DOMAIN: AtomicBool = AtomicBool::new(false);
static WHY_BENEATH: OnceLock<String> = OnceLock::new();

/// The value of `opal_leave_pinned` that leaves the choice to Open MPI.
const UNDECIDED: c_int = -1;

symbols! { unsafe {
    LEAVE_PINNED: *mut c_int = "libopen-pal", c"opal_leave_pinned";
    LEAVE_PINNED_PIPELINE: *mut bool = "libopen-pal", c"opal_leave_pinned_pipeline";
    USED_MEM_HOOKS: *mut c_int = "libopen-pal", c"mca_rcache_base_used_mem_hooks";
    CREATE: unsafe extern "C" fn(*const c_char, *mut c_void, *const Resources) -> *mut c_void =
        "libopen-pal", c"mca_rcache_base_module_create";
    DESTROY: unsafe extern "C" fn(*mut c_void) -> c_int =
        "libopen-pal", c"mca_rcache_base_module_destroy";
}}

#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_module_create(
    name: *const c_char,
    owner: *mut c_void,
    resources: *const Resources,
) -> *mut c_void {
    let Some(real) = CREATE.get() else {
        return null_mut();
    };
    // SAFETY: Our caller's other arguments, with its resources or a changed copy of them.
    let create = |resources| unsafe { real(name, owner, resources) };
    let settings = LEAVE_PINNED
        .get()
        .zip(LEAVE_PINNED_PIPELINE.get())
        .zip(USED_MEM_HOOKS.get());
    let Some(((leave_pinned, pipeline), used_hooks)) = settings else {
        return create(resources);
    };
    // SAFETY: Our caller passes a C string.
    let kind = unsafe { CStr::from_ptr(name) }.to_bytes();
    // SAFETY: Open MPI makes its caches while it starts up, on one thread, and itself reads and
    // writes these variables then. `check_release` admits only releases whose grdma takes these
    // `Resources`.
    unsafe {
        // Keeps Open MPI from looking for memory hooks, which it would insist on.
        let create_without_hooks = |resources| {
            let before = used_hooks.replace(1);
            let module = create(resources);
            *used_hooks = before;
            module
        };
        if kind.ends_with(b"gpusm") && IS_SERVING.load(Relaxed) {
            return create_without_hooks(resources);
        }
        if kind != b"grdma" {
            return create(resources);
        }
        let wrapped = || Resources {
            reg_data: Box::into_raw(Box::new(*resources)).cast(),
            register_mem: register,
            deregister_mem: deregister,
            ..*resources
        };
        if process::is_audited() {
            return check_release().map_or_else(|_| create(resources), |()| create(&wrapped()));
        }
        let wanted = *leave_pinned;
        let why_not = match engage() {
            Err(why_not) => why_not,
            Ok(()) => {
                // This is what Open MPI does when it finds memory hooks.
                if wanted == UNDECIDED {
                    *leave_pinned = (!*pipeline).into();
                }
                let module = create_without_hooks(&wrapped());
                if module.is_null() || lookups::are_seen() {
                    IS_SERVING.fetch_or(!module.is_null(), Relaxed);
                    return module;
                }
                DESTROY.get().map(|destroy| destroy(module));
                "its lookups bypass the adapter, as when it is linked with -Bsymbolic".into()
            }
        };
        if process::falls_back_to_hooks() {
            WATCHER.report_left_alone(&why_not);
            *leave_pinned = wanted;
        } else {
            if HAS_A_DOMAIN.load(Relaxed) && WATCHER.engage().is_ok() {
                let _ = WHY_BENEATH.set(why_not);
            } else {
                WATCHER.report_uncached(&why_not);
            }
            (*leave_pinned, *pipeline) = (0, false);
        }
        create(resources)
    }
}

/// Also finds now what lookups will need.
fn check_release() -> Result<(), String> {
    let library = symbols::provider(OPEN_MPI.library, c"mca_rcache_base_module_create");
    let series = library.and_then(|library| symbols::series(&library, &OPEN_MPI));
    lookups::prepare();
    if !series.is_some_and(|series| OPEN_MPI.known.contains(&series)) {
        return Err(OPEN_MPI.describe_unknown(series));
    }
    Ok(())
}

fn engage() -> Result<(), String> {
    check_release()?;
    WATCHER.engage().map(drop).map_err(str::to_owned)
}
