// SPDX-License-Identifier: BSD-2-Clause

//! Checks what one of Open MPI's caches finds, and evicts what is dead.
//!
//! Nothing here depends on the layout of a registration, which changes with Open MPI's build
//! options. Its address is its name.

use std::{
    cell::Cell,
    ffi::{c_char, c_int, c_void},
    ptr::from_ref,
    sync::{
        OnceLock, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    ledger::{self, Place, Stack, gate},
    policy::{audit, held, protect},
    process::{
        self,
        table::{Row, Table},
    },
};

const OPAL_SUCCESS: c_int = 0;
const OPAL_ERROR: c_int = -1;
pub(crate) const MCA_RCACHE_FLAGS_CACHE_BYPASS: u32 = 1;

/// `struct mca_rcache_base_resources_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Resources {
    pub(crate) cache_name: *mut c_char,
    pub(crate) reg_data: *mut c_void,
    pub(crate) sizeof_reg: usize,
    pub(crate) register_mem: unsafe extern "C" fn(*mut c_void, usize, usize, usize) -> c_int,
    pub(crate) deregister_mem: unsafe extern "C" fn(*mut c_void, usize) -> c_int,
}

// SAFETY: We only hand its pointers back to Open MPI.
unsafe impl Sync for Resources {}

/// The start of `struct mca_rcache_base_module_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Module {
    pub(crate) rcache_component: usize,
    pub(crate) rcache_register:
        unsafe extern "C" fn(*mut Module, usize, usize, u32, i32, *mut usize) -> c_int,
    pub(crate) rcache_deregister: unsafe extern "C" fn(*mut Module, usize) -> c_int,
    /// No transfer layer calls this on the kind of cache that we serve.
    pub(crate) rcache_find: usize,
    pub(crate) rcache_invalidate_range: unsafe extern "C" fn(*mut Module, usize, usize) -> c_int,
    pub(crate) rcache_finalize: unsafe extern "C" fn(*mut Module),
}

/// What a cache had before we changed it.
struct Original {
    resources: Resources,
    module: OnceLock<Module>,
}

/// By the address of the module.
static CACHES: Table<Original> = Table::new();

/// Open MPI's evictions are not safe beside another thread's use of the same registration. Alone it
/// evicts only what is being freed, but we also evict after a needless report.
static USES: RwLock<()> = RwLock::new(());
pub(super) static HAS_THREADS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn apart_from_evictions(call: impl FnOnce() -> c_int) -> c_int {
    if !HAS_THREADS.load(Relaxed) {
        return call();
    }
    let _shared = USES.read();
    call()
}

thread_local! {
    /// What this thread has registered, during the lookup that it is in.
    static FRESH: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Has `create` make a cache with our functions around its own. `None` if we have no room.
///
/// # Safety
///
/// `create` returns null or a new `Module`.
pub(super) unsafe fn create(
    resources: Resources,
    create: impl FnOnce(*const Resources) -> *mut Module,
) -> Option<*mut Module> {
    let row = CACHES.reserve(
        0,
        Original {
            resources,
            module: OnceLock::new(),
        },
    )?;
    let module = create(&Resources {
        reg_data: from_ref(row).cast_mut().cast(),
        register_mem: register,
        deregister_mem: deregister,
        ..resources
    });
    // SAFETY: No other thread has the module yet. With no module, nothing has the row.
    unsafe {
        match module.as_mut() {
            Some(functions) => {
                let _ = row.module.set(*functions);
                (functions.rcache_register, functions.rcache_finalize) = (look_up, finalize);
                if HAS_THREADS.load(Relaxed) {
                    functions.rcache_deregister = release;
                }
                row.publish(module.addr());
            }
            None => row.release(),
        }
    }
    Some(module)
}

#[inline(always)]
fn original(module: usize) -> Option<&'static Module> {
    CACHES.get(module)?.module.get()
}

unsafe extern "C" fn release(module: *mut Module, name: usize) -> c_int {
    original(module.addr()).map_or(OPAL_ERROR, |real| {
        // SAFETY: These are our caller's arguments.
        apart_from_evictions(|| unsafe { (real.rcache_deregister)(module, name) })
    })
}

unsafe extern "C" fn finalize(module: *mut Module) {
    // SAFETY: This is our caller's argument, and nothing uses the cache afterwards.
    unsafe {
        if let (Some(row), Some(real)) = (CACHES.get(module.addr()), original(module.addr())) {
            (real.rcache_finalize)(module);
            row.release();
        }
    }
    // Open MPI leaves behind what was still in use.
    held::reviewing(|ledger| ledger.end_all_in(module.addr()));
    ledger::close_if_empty();
}

unsafe extern "C" fn register(row: *mut c_void, start: usize, length: usize, name: usize) -> c_int {
    // SAFETY: The context is the one that `create` gave.
    let row = unsafe { &*row.cast::<Row<Original>>() };
    protect::begin(
        Stack::OpenMpi,
        name,
        row.key(),
        start..start + length,
        Place::Entering,
    );
    // SAFETY: Open MPI's arguments, with the context that the callback expects.
    let result =
        unsafe { (row.resources.register_mem)(row.resources.reg_data, start, length, name) };
    match result {
        OPAL_SUCCESS => FRESH.set(Some(name)),
        _ => protect::end(name),
    }
    result
}

unsafe extern "C" fn deregister(row: *mut c_void, name: usize) -> c_int {
    protect::end(name);
    // SAFETY: The context is the one that `create` gave, and the registration is Open MPI's.
    unsafe {
        let resources = (*row.cast::<Row<Original>>()).resources;
        (resources.deregister_mem)(resources.reg_data, name)
    }
}

/// Open MPI refuses to drop a registration in use by its base. An odd address is never one.
fn evict(module: usize, address: usize) -> bool {
    let _alone = USES.write();
    original(module).is_some_and(|real| {
        // SAFETY: The module is live, since the table has it. This only looks the address up.
        unsafe { (real.rcache_invalidate_range)(module as _, address | 1, 1) == OPAL_SUCCESS }
    })
}

/// Tells the ledger where a lookup has left what it registered. Says whether it registered any.
#[inline(never)]
fn finish_registering(flags: u32) -> bool {
    let Some(name) = FRESH.take() else {
        return false;
    };
    let place = match flags & MCA_RCACHE_FLAGS_CACHE_BYPASS {
        0 => Place::Inside,
        _ => Place::Outside,
    };
    ledger::with(|ledger| ledger.named(name).map(|id| ledger.finish(id, place)));
    true
}

unsafe extern "C" fn look_up(
    module: *mut Module,
    start: usize,
    length: usize,
    flags: u32,
    access: i32,
    found: *mut usize,
) -> c_int {
    let real = original(module.addr()).filter(|_| protect::is_quiet(Stack::OpenMpi));
    // SAFETY: These are our caller's arguments.
    unsafe {
        let Some(real) = real else {
            return checked_look_up(module, start, length, flags, access, found);
        };
        let result = apart_from_evictions(|| {
            (real.rcache_register)(module, start, length, flags, access, found)
        });
        // A registration keeps the gate shut until it is finished.
        if !gate::is_open(Stack::OpenMpi) {
            finish_registering(flags);
        }
        result
    }
}

#[inline(never)]
unsafe extern "C" fn checked_look_up(
    module: *mut Module,
    start: usize,
    length: usize,
    flags: u32,
    access: i32,
    found: *mut usize,
) -> c_int {
    let Some(real) = original(module.addr()) else {
        return OPAL_ERROR;
    };
    loop {
        match process::is_audited() {
            true => audit::note_lookup(Stack::OpenMpi),
            false => protect::sweep(Stack::OpenMpi, |dead| evict(dead.cache, dead.middle)),
        }
        // SAFETY: These are our caller's arguments.
        let result = apart_from_evictions(|| unsafe {
            (real.rcache_register)(module, start, length, flags, access, found)
        });
        // One that was registered just now is good for this transfer.
        if finish_registering(flags) || result != OPAL_SUCCESS {
            return result;
        }
        // SAFETY: A success has stored a registration.
        let name = unsafe { *found };
        if process::is_audited() {
            audit::judge(Stack::OpenMpi, start..start + length, |ledger| {
                ledger.named(name)
            });
            return result;
        }
        if protect::check(name) == Some(true) {
            return result;
        }
        evict(module.addr(), start);
        // SAFETY: We hold the registration, and our caller never sees it.
        unsafe { release(module, name) };
    }
}
