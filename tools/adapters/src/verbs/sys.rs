// SPDX-License-Identifier: BSD-2-Clause

//! libibverbs' own structures and functions.

use std::ffi::{c_int, c_uint};

use crate::loader::symbols;

/// The start of `struct ibv_context`.
#[repr(C)]
pub(crate) struct Device {
    unread: [usize; 12],
    /// `ops.poll_cq`, which is a function of the device's driver.
    pub(crate) poll_cq: usize,
    between: [usize; 8],
    pub(crate) post_srq_recv: usize,
    further: [usize; 4],
    pub(crate) post_send: usize,
    pub(crate) post_recv: usize,
}

/// The start of `struct ibv_qp`, and of `struct ibv_srq`.
#[repr(C)]
pub(crate) struct Queue {
    pub(crate) context: *const Device,
}

/// `struct ibv_sge`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) addr: u64,
    pub(crate) length: u32,
    pub(crate) lkey: u32,
}

/// `struct ibv_recv_wr`.
#[repr(C)]
pub(crate) struct ReceiveWork {
    wr_id: u64,
    pub(crate) next: *mut ReceiveWork,
    pub(crate) sg_list: *mut Piece,
    pub(crate) num_sge: c_int,
}

/// The start of `struct ibv_send_wr`.
#[repr(C)]
pub(crate) struct SendWork {
    wr_id: u64,
    pub(crate) next: *mut SendWork,
    pub(crate) sg_list: *mut Piece,
    pub(crate) num_sge: c_int,
    opcode: c_int,
    pub(crate) send_flags: c_uint,
}

/// The start of `struct ibv_pd`.
#[repr(C)]
pub(crate) struct ProtectionDomain {
    pub(crate) context: *const Device,
}

/// `struct ibv_mr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct MemoryRegion {
    pub(crate) context: *const Device,
    pub(crate) pd: Domain,
    pub(crate) addr: usize,
    pub(crate) length: usize,
    pub(crate) handle: u32,
    pub(crate) lkey: u32,
    pub(crate) rkey: u32,
}

/// The start of `struct ibv_mr_init_attr`.
#[repr(C)]
pub(crate) struct RegionAttributes {
    pub(crate) length: usize,
    pub(crate) access: c_uint,
    pub(crate) comp_mask: u64,
    pub(crate) iova: u64,
    pub(crate) addr: usize,
}

pub(crate) const IBV_SEND_INLINE: c_uint = 1 << 3;
pub(crate) const IBV_FORK_ENABLED: c_int = 1;
pub(crate) const IBV_ACCESS_ON_DEMAND: c_uint = 1 << 6;
pub(crate) const IBV_REG_MR_MASK_IOVA: u64 = 1 << 0;
pub(crate) const IBV_REG_MR_MASK_ADDR: u64 = 1 << 1;
pub(crate) const IBV_REREG_MR_CHANGE_TRANSLATION: c_int = 1 << 0;
pub(crate) const IBV_REREG_MR_CHANGE_ACCESS: c_int = 1 << 2;
pub(crate) const IBV_REREG_MR_ERR_INPUT: c_int = -1;

pub(crate) type Domain = *const ProtectionDomain;
pub(super) type Region = *mut MemoryRegion;

symbols! { unsafe {
    pub(super) CLOSE_DEVICE: unsafe extern "C" fn(*const Device) -> c_int = c"ibv_close_device";
    pub(super) ALLOC_PD: unsafe extern "C" fn(*const Device) -> Domain = c"ibv_alloc_pd";
    pub(super) DEALLOC_PD: unsafe extern "C" fn(Domain) -> c_int = c"ibv_dealloc_pd";
    pub(super) REG_MR: unsafe extern "C" fn(Domain, usize, usize, c_uint) -> Region = c"ibv_reg_mr";
    pub(super) REG_MR_IOVA: unsafe extern "C" fn(Domain, usize, usize, u64, c_uint) -> Region =
        c"ibv_reg_mr_iova";
    pub(super) REG_MR_IOVA2: unsafe extern "C" fn(Domain, usize, usize, u64, c_uint) -> Region =
        c"ibv_reg_mr_iova2";
    pub(super) REG_MR_EX: unsafe extern "C" fn(Domain, *mut RegionAttributes) -> Region =
        c"ibv_reg_mr_ex";
    pub(super) REG_DMABUF_MR:
        unsafe extern "C" fn(Domain, u64, usize, u64, c_int, c_int) -> Region =
        c"ibv_reg_dmabuf_mr";
    pub(super) DRIVER_DEALLOC_PD: unsafe extern "C" fn(Domain) -> c_int = c"ibv_cmd_dealloc_pd";
    pub(super) REREG_MR: unsafe extern "C" fn(Region, c_int, Domain, usize, usize, c_int) -> c_int =
        c"ibv_rereg_mr";
    pub(super) DEREG_MR: unsafe extern "C" fn(Region) -> c_int = c"ibv_dereg_mr";
    pub(super) IS_FORK_INITIALIZED: unsafe extern "C" fn() -> c_int = c"ibv_is_fork_initialized";
    pub(super) DRIVER_REG_MR: unsafe extern "C" fn(
        Domain, usize, usize, u64, c_uint, Region, usize, usize, usize, usize
    ) -> c_int = c"ibv_cmd_reg_mr";
    pub(super) DRIVER_DEREG_MR: unsafe extern "C" fn(Region) -> c_int = c"ibv_cmd_dereg_mr";
}}

/// An address in the device's driver, which uses the copy of libibverbs that opened the device. A
/// call's return address can mislead, since the call may be its caller's last act.
///
/// # Safety
///
/// The device is open.
pub(super) unsafe fn driver_of(device: *const Device) -> usize {
    // SAFETY: The caller vouches for it.
    unsafe { (*device).poll_cq }
}

fn errno() -> *mut c_int {
    // SAFETY: It only gives the address of this thread's variable.
    unsafe { libc::__errno_location() }
}

pub(super) fn last_errno() -> c_int {
    // SAFETY: The variable lives as long as this thread.
    unsafe { *errno() }
}

pub(super) fn with_errno<T>(error: c_int, result: T) -> T {
    // SAFETY: The variable lives as long as this thread.
    unsafe { *errno() = error };
    result
}

/// How a function that makes an object says that it is not there.
pub(super) fn missing<T>() -> *mut T {
    with_errno(libc::ENOSYS, std::ptr::null_mut())
}
