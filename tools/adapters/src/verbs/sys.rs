// SPDX-License-Identifier: BSD-2-Clause

//! libibverbs' own structures and functions.

use std::ffi::{c_int, c_uint, c_void};

use crate::core::{adapter::Pinned, symbols::symbols};

/// `struct ibv_mr`.
#[repr(C)]
#[derive(Clone, Copy)]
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
    pub(super) fn pinned(&self) -> Pinned {
        Pinned {
            id: std::ptr::from_ref(self).addr(),
            range: self.addr..self.addr.saturating_add(self.length),
            remote_key: self.rkey,
        }
    }
}

pub(crate) const IBV_ACCESS_RELAXED_ORDERING: c_uint = 1 << 20;
pub(crate) const IBV_REREG_MR_ERR_INPUT: c_int = -1;

type Region = *mut MemoryRegion;

symbols! { unsafe {
    pub(super) ALLOC_PD: unsafe extern "C" fn(*mut c_void) -> *mut c_void =
        "libibverbs", c"ibv_alloc_pd";
    pub(super) DEALLOC_PD: unsafe extern "C" fn(*mut c_void) -> c_int =
        "libibverbs", c"ibv_dealloc_pd";
    pub(super) CLOSE_DEVICE: unsafe extern "C" fn(*mut c_void) -> c_int =
        "libibverbs", c"ibv_close_device";
    pub(super) REG_MR: unsafe extern "C" fn(*mut c_void, usize, usize, c_uint) -> Region =
        "libibverbs", c"ibv_reg_mr";
    pub(super) REG_MR_IOVA: unsafe extern "C" fn(*mut c_void, usize, usize, u64, c_uint) -> Region =
        "libibverbs", c"ibv_reg_mr_iova";
    pub(super) REG_MR_IOVA2:
        unsafe extern "C" fn(*mut c_void, usize, usize, u64, c_uint) -> Region =
        "libibverbs", c"ibv_reg_mr_iova2";
    pub(super) REREG_MR:
        unsafe extern "C" fn(Region, c_int, *mut c_void, usize, usize, c_int) -> c_int =
        "libibverbs", c"ibv_rereg_mr";
    pub(super) DEREG_MR: unsafe extern "C" fn(Region) -> c_int = "libibverbs", c"ibv_dereg_mr";
}}

/// Finds now what registrations will need.
pub(super) fn find_symbols() {
    REG_MR.get();
    REG_MR_IOVA.get();
    REG_MR_IOVA2.get();
    REREG_MR.get();
    DEREG_MR.get();
}
