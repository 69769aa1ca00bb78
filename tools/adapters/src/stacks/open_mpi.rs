// SPDX-License-Identifier: BSD-2-Clause

//! Open MPI's own registration cache, which its `uct` and `ofi` byte transfer layers use.
//!
//! Every lookup passes through `mca_rcache_base_vma_iterate` or `_find`. Nothing here depends on
//! the layout of a registration, which changes with Open MPI's build options.

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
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

use crate::core::{
    adapter::{Adapter, Route},
    library::Library,
    process,
    symbols::{self, symbols},
    voice,
    watcher::{Dead, Watcher},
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
        WATCHER.summary()
    }
}

/// By the address of the registration.
static WATCHER: Watcher<usize> = Watcher::new(&OPEN_MPI);

static IS_SERVING: AtomicBool = AtomicBool::new(false);
static SAW_A_SEARCH: AtomicBool = AtomicBool::new(false);
/// A transfer layer makes its domain before its cache.
static HAS_A_DOMAIN: AtomicBool = AtomicBool::new(false);
static WHY_BENEATH: OnceLock<String> = OnceLock::new();

thread_local! {
    /// The registration of which [`is_in_use`] is asking. It is taken out if the answer is yes.
    static ASKED_OF: Cell<Option<usize>> = const { Cell::new(None) };
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

const OPAL_SUCCESS: c_int = 0;
const OPAL_ERROR: c_int = -1;
/// The value of `opal_leave_pinned` that leaves the choice to Open MPI.
const UNDECIDED: c_int = -1;

type Registration = *mut c_void;
type Visit = unsafe extern "C" fn(Registration, *mut c_void) -> c_int;

/// `struct mca_rcache_base_resources_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Resources {
    pub(crate) cache_name: *mut c_char,
    pub(crate) reg_data: *mut c_void,
    pub(crate) sizeof_reg: usize,
    pub(crate) register_mem: unsafe extern "C" fn(*mut c_void, usize, usize, Registration) -> c_int,
    pub(crate) deregister_mem: unsafe extern "C" fn(*mut c_void, Registration) -> c_int,
}

symbols! { unsafe {
    LEAVE_PINNED: *mut c_int = "libopen-pal", c"opal_leave_pinned";
    LEAVE_PINNED_PIPELINE: *mut bool = "libopen-pal", c"opal_leave_pinned_pipeline";
    USED_MEM_HOOKS: *mut c_int = "libopen-pal", c"mca_rcache_base_used_mem_hooks";
    CREATE: unsafe extern "C" fn(*const c_char, *mut c_void, *const Resources) -> *mut c_void =
        "libopen-pal", c"mca_rcache_base_module_create";
    DESTROY: unsafe extern "C" fn(*mut c_void) -> c_int =
        "libopen-pal", c"mca_rcache_base_module_destroy";
    ITERATE: unsafe extern "C" fn(*mut c_void, usize, usize, bool, Visit, *mut c_void) -> c_int =
        "libopen-pal", c"mca_rcache_base_vma_iterate";
    FIND: unsafe extern "C" fn(*mut c_void, usize, usize, *mut Registration) -> c_int =
        "libopen-pal", c"mca_rcache_base_vma_find";
    RELEASE: unsafe extern "C" fn(usize, usize, *mut c_void, bool) =
        "libopen-pal", c"mca_rcache_base_mem_cb";
}}

fn is_dead(registration: Registration) -> bool {
    WATCHER.check(registration.addr()) == Some(false)
}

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
    let Some(((leave_pinned, pipeline), used_hooks)) = settings.filter(|_| !process::is_audited())
    else {
        return create(resources);
    };
    // SAFETY: Our caller passes a C string.
    let kind = unsafe { CStr::from_ptr(name) }.to_bytes();
    // SAFETY: Open MPI makes its caches while it starts up, on one thread, and itself reads and
    // writes these variables then. `engage` admits only releases whose grdma takes these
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
        let wanted = *leave_pinned;
        let why_not = match engage() {
            Err(why_not) => why_not,
            Ok(()) => {
                // This is what Open MPI does when it finds memory hooks.
                if wanted == UNDECIDED {
                    *leave_pinned = (!*pipeline).into();
                }
                let module = create_without_hooks(&Resources {
                    reg_data: Box::into_raw(Box::new(*resources)).cast(),
                    register_mem: register,
                    deregister_mem: deregister,
                    ..*resources
                });
                if module.is_null() || sees_lookups() {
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
fn engage() -> Result<(), String> {
    let library = symbols::provider(OPEN_MPI.library, c"mca_rcache_base_module_create");
    let series = library.and_then(|library| symbols::series(&library, &OPEN_MPI));
    ITERATE.get();
    FIND.get();
    if !series.is_some_and(|series| OPEN_MPI.known.contains(&series)) {
        return Err(OPEN_MPI.describe_unknown(series));
    }
    WATCHER.engage().map(drop).map_err(str::to_owned)
}

/// Makes the cache search its tree, for addresses that nothing registers, and sees who answers.
fn sees_lookups() -> bool {
    SAW_A_SEARCH.store(false, Relaxed);
    evict(0..2);
    SAW_A_SEARCH.load(Relaxed)
}

unsafe extern "C" fn register(
    original: *mut c_void,
    start: usize,
    length: usize,
    registration: Registration,
) -> c_int {
    let watch = WATCHER.watch(start..start + length);
    IS_REGISTERING.set(true);
    // SAFETY: The context is the one that we gave, and the other arguments are Open MPI's.
    let result = unsafe {
        let original = &*original.cast::<Resources>();
        (original.register_mem)(original.reg_data, start, length, registration)
    };
    IS_REGISTERING.set(false);
    if result == OPAL_SUCCESS {
        WATCHER.track(registration.addr(), watch);
    }
    result
}

unsafe extern "C" fn deregister(original: *mut c_void, registration: Registration) -> c_int {
    WATCHER.untrack(registration.addr());
    // SAFETY: The context is the one that we gave, and the registration is Open MPI's.
    unsafe {
        let original = &*original.cast::<Resources>();
        (original.deregister_mem)(original.reg_data, registration)
    }
}

/// Tells every cache that the range is gone. Open MPI ends the process if a search of a cache then
/// finds that the range starts at the base of a registration in use.
fn release(start: usize, length: usize) {
    if let Some(release) = RELEASE.get() {
        // SAFETY: It only looks the addresses up.
        unsafe { release(start, length, null_mut(), false) };
    }
}

/// Bases are aligned, so an odd start is never one.
fn evict(range: Range<usize>) {
    release(range.start + 1, range.len() - 1);
}

/// Has Open MPI make its own test. The search comes through us, and we keep the answer from it.
fn is_in_use(dead: &Dead<usize>) -> bool {
    ASKED_OF.set(Some(dead.key));
    IS_ASKING.set(true);
    release(dead.range.start, 1);
    IS_ASKING.set(false);
    ASKED_OF.take().is_none()
}

/// A window keeps its registration and never looks it up, so only the program can mend that.
fn evict_or_warn(dead: Dead<usize>) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if dead.event.hint.start == dead.range.start
        && is_in_use(&dead)
        && !HAS_WARNED.swap(true, Relaxed)
    {
        voice::say(&Notice::InUse(dead.event.hint.clone(), dead.event.causes));
    }
    evict(dead.event.hint);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_vma_iterate(
    tree: *mut c_void,
    start: usize,
    length: usize,
    partial_ok: bool,
    visit: Visit,
    context: *mut c_void,
) -> c_int {
    struct Lookup {
        visit: Visit,
        context: *mut c_void,
        met_dead: bool,
    }
    unsafe extern "C" fn visit_chosen(registration: Registration, lookup: *mut c_void) -> c_int {
        // SAFETY: This is the lookup given below, with our caller's function and context.
        unsafe {
            let lookup = &mut *lookup.cast::<Lookup>();
            if IS_ASKING.get() {
                if ASKED_OF.get() == Some(registration.addr())
                    && (lookup.visit)(registration, lookup.context) == OPAL_ERROR
                {
                    ASKED_OF.set(None);
                }
                return OPAL_SUCCESS;
            }
            if is_dead(registration) {
                lookup.met_dead = true;
                return OPAL_SUCCESS;
            }
            (lookup.visit)(registration, lookup.context)
        }
    }

    let Some(iterate) = ITERATE.get() else {
        return OPAL_ERROR;
    };
    // Only evictions take partial overlaps, and those must meet dead registrations.
    if (partial_ok && !IS_ASKING.get()) || !IS_SERVING.load(Relaxed) {
        SAW_A_SEARCH.store(true, Relaxed);
        // SAFETY: These are our caller's arguments.
        return unsafe { iterate(tree, start, length, partial_ok, visit, context) };
    }
    if !partial_ok {
        WATCHER.sweep(evict_or_warn);
    }
    let mut lookup = Lookup {
        visit,
        context,
        met_dead: false,
    };
    // SAFETY: Our caller's arguments, with a function that takes this lookup.
    let result = unsafe {
        iterate(
            tree,
            start,
            length,
            partial_ok,
            visit_chosen,
            (&raw mut lookup).cast(),
        )
    };
    // A registration with no watch has no event either, and would otherwise stay for good.
    if lookup.met_dead && result == OPAL_SUCCESS {
        evict(start..start + length.max(2));
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mca_rcache_base_vma_find(
    tree: *mut c_void,
    start: usize,
    length: usize,
    found: *mut Registration,
) -> c_int {
    // SAFETY: These are our caller's arguments, and a success stores a registration or null.
    unsafe {
        let result = FIND
            .get()
            .map_or(OPAL_ERROR, |real| real(tree, start, length, found));
        if result == OPAL_SUCCESS && is_dead(*found) {
            *found = null_mut();
        }
        result
    }
}
