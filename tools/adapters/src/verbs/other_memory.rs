// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the ways of registering that cannot be cached at libibverbs: dma-bufs, and mlx5's
//! DevX.
//!
//! The adapters for UCX and Open MPI watch what their caches hold, however it is pinned, and
//! libfabric's refuses to cache what it did not see pinned. So only other libraries matter here.

use std::ffi::c_int;

use super::{
    coverage, domains,
    sys::{Device, Domain, Region, driver_of, missing},
};
use crate::{loader::symbols, stacks::Owner};

symbols! { unsafe {
    REG_DMABUF: unsafe extern "C" fn(Domain, u64, usize, u64, c_int, c_int) -> Region = c"ibv_reg_dmabuf_mr";
    MLX5_REG_DMABUF: unsafe extern "C" fn(Domain, u64, usize, u64, c_int, c_int, c_int) -> Region =
        c"mlx5dv_reg_dmabuf_mr";
    UMEM_REG: unsafe extern "C" fn(*const Device, usize, usize, u32) -> *mut u8 = c"mlx5dv_devx_umem_reg";
    UMEM_REG_EX: unsafe extern "C" fn(*const Device, usize) -> *mut u8 = c"mlx5dv_devx_umem_reg_ex";
}}

fn check(owner: Owner) {
    if let Owner::Stranger(_) = owner {
        coverage::check(owner, Some(owner.route()), false);
    }
}

/// Returns an address in the domain's driver.
///
/// # Safety
///
/// The domain is live.
unsafe fn check_domain(domain: Domain) -> usize {
    if let Some(known) = domains::get(domain) {
        check(known.owner);
    }
    // SAFETY: The caller vouches for it.
    unsafe { driver_of((*domain).context) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_reg_dmabuf_mr(
    domain: Domain,
    offset: u64,
    length: usize,
    iova: u64,
    file: c_int,
    access: c_int,
) -> Region {
    // SAFETY: These are our caller's arguments, with a live domain.
    unsafe {
        let real = REG_DMABUF.for_caller(check_domain(domain));
        real.map_or_else(missing, |real| {
            real(domain, offset, length, iova, file, access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_mlx5dv_reg_dmabuf_mr(
    domain: Domain,
    offset: u64,
    length: usize,
    iova: u64,
    file: c_int,
    access: c_int,
    mlx5_access: c_int,
) -> Region {
    // SAFETY: These are our caller's arguments, with a live domain.
    unsafe {
        let real = MLX5_REG_DMABUF.for_caller(check_domain(domain));
        real.map_or_else(missing, |real| {
            real(domain, offset, length, iova, file, access, mlx5_access)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_mlx5dv_devx_umem_reg(
    device: *const Device,
    start: usize,
    length: usize,
    access: u32,
    caller: usize,
) -> *mut u8 {
    check(Owner::of(caller));
    // SAFETY: These are our caller's arguments, with an open device.
    unsafe {
        UMEM_REG
            .for_caller(driver_of(device))
            .map_or_else(missing, |real| real(device, start, length, access))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_mlx5dv_devx_umem_reg_ex(
    device: *const Device,
    attributes: usize,
    caller: usize,
) -> *mut u8 {
    check(Owner::of(caller));
    // SAFETY: These are our caller's arguments, with an open device.
    unsafe {
        UMEM_REG_EX
            .for_caller(driver_of(device))
            .map_or_else(missing, |real| real(device, attributes))
    }
}
