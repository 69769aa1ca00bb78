// SPDX-License-Identifier: BSD-2-Clause

//! Sees each registration just before it pins. `ibv_reg_mr` ends up here too.

use std::{
    ffi::{c_int, c_uint, c_void},
    ptr::null_mut,
};

use crate::{
    core::{adapter::Pinned, process, symbols::symbols},
    coverage,
    stacks::ADAPTERS,
};

/// `struct ibv_mr`.
#[repr(C)]
pub(crate) struct MemoryRegion {
    pub(crate) context: *mut c_void,
    pub(crate) pd: *mut c_void,
    pub(crate) addr: usize,
    pub(crate) length: usize,
    pub(crate) handle: u32,
    pub(crate) lkey: u32,
    pub(crate) rkey: u32,
}

impl MemoryRegion {
    fn pinned(&self) -> Pinned {
        Pinned {
            range: self.addr..self.addr.saturating_add(self.length),
            remote_key: self.rkey,
        }
    }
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
    let Some(register) = REGISTER.get() else {
        return null_mut();
    };
    if !process::is_audited() {
        coverage::check();
    }
    for adapter in ADAPTERS {
        adapter.before_pin(start..start.saturating_add(length));
    }
    // SAFETY: These are our caller's arguments.
    let region = unsafe { register(domain, start, length, iova, access) };
    // SAFETY: libibverbs returns null or a live region.
    if let Some(pinned) = unsafe { region.as_ref() }.map(MemoryRegion::pinned) {
        ADAPTERS
            .iter()
            .for_each(|adapter| adapter.after_pin(&pinned));
    }
    region
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(region: *mut MemoryRegion) -> c_int {
    // SAFETY: Our caller passes a live region.
    let pinned = unsafe { &*region }.pinned();
    ADAPTERS
        .iter()
        .for_each(|adapter| adapter.before_unpin(&pinned));
    // SAFETY: This is our caller's argument.
    unsafe { DEREGISTER.get().map_or(libc::ENOSYS, |real| real(region)) }
}
