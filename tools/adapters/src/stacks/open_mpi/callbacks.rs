// SPDX-License-Identifier: BSD-2-Clause

//! What Open MPI's cache calls to register and deregister, and the watches that this keeps.

use std::{
    cell::Cell,
    ffi::{c_char, c_int, c_void},
    sync::atomic::AtomicBool,
};

use ummunotify_job::stacks::OPEN_MPI;

use crate::core::{audit::Audit, process, watcher::Watcher};

/// By the address of the registration.
pub(super) static WATCHER: Watcher<usize> = Watcher::new(&OPEN_MPI);
pub(super) static AUDIT: Audit = Audit::new(&OPEN_MPI);

pub(super) static IS_SERVING: AtomicBool = AtomicBool::new(false);

thread_local! {
    pub(super) static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

pub(super) const OPAL_SUCCESS: c_int = 0;

pub(super) type Registration = *mut c_void;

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

pub(super) unsafe extern "C" fn register(
    original: *mut c_void,
    start: usize,
    length: usize,
    registration: Registration,
) -> c_int {
    match process::is_audited() {
        true => AUDIT.expect_pin((0, registration.addr())),
        false => {
            WATCHER.track_out_of_reach(registration.addr(), WATCHER.watch(start..start + length));
        }
    }
    IS_REGISTERING.set(true);
    // SAFETY: The context is the one that we gave, and the other arguments are Open MPI's.
    let result = unsafe {
        let original = &*original.cast::<Resources>();
        (original.register_mem)(original.reg_data, start, length, registration)
    };
    IS_REGISTERING.set(false);
    if result != OPAL_SUCCESS {
        forget(registration);
    }
    result
}

fn forget(registration: Registration) {
    WATCHER.untrack(registration.addr());
    AUDIT.remove((0, registration.addr()));
}

pub(super) unsafe extern "C" fn deregister(
    original: *mut c_void,
    registration: Registration,
) -> c_int {
    forget(registration);
    // SAFETY: The context is the one that we gave, and the registration is Open MPI's.
    unsafe {
        let original = &*original.cast::<Resources>();
        (original.deregister_mem)(original.reg_data, registration)
    }
}
