// SPDX-License-Identifier: BSD-2-Clause

//! Sees each registration just before it pins. `ibv_reg_mr` ends up here too.

use std::{
    ffi::{c_int, c_uint, c_void},
    ptr::null_mut,
};

use crate::{audit, libfabric, report, symbols::symbols};

/// `struct ibv_mr`.
#[repr(C)]
pub(crate) struct MemoryRegion {
    _context: *mut c_void,
    _domain: *mut c_void,
    pub(crate) start: usize,
    _length: usize,
    _handle: u32,
    _local_key: u32,
    pub(crate) remote_key: u32,
}

symbols! {
    REGISTER: unsafe extern "C" fn(*mut c_void, usize, usize, u64, c_uint) -> *mut MemoryRegion =
        "libibverbs", c"ibv_reg_mr_iova2";
    DEREGISTER: unsafe extern "C" fn(*mut MemoryRegion) -> c_int = "libibverbs", c"ibv_dereg_mr";
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr_iova2(
    domain: *mut c_void,
    start: usize,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut MemoryRegion {
    let range = start..start.saturating_add(length);
    let register = || {
        // SAFETY: These are our caller's arguments.
        REGISTER.get().map_or(null_mut(), |register| unsafe {
            register(domain, start, length, iova, access)
        })
    };
    if audit::is_on() {
        // SAFETY: The closure returns null or a live region.
        return unsafe { audit::register(range, register) };
    }
    report::check_coverage();
    libfabric::before_pin(range);
    register()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(region: *mut MemoryRegion) -> c_int {
    if audit::is_on() {
        // SAFETY: Our caller passes a live region.
        audit::deregister(unsafe { &*region });
    }
    // SAFETY: This is our caller's argument.
    unsafe { DEREGISTER.get().map_or(libc::ENOSYS, |real| real(region)) }
}
