// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the ways of registering that cannot be cached at libibverbs: dma-bufs, and mlx5's
//! DevX.
//!
//! The adapters for UCX and Open MPI watch what their caches hold, however it is pinned, and
//! libfabric's refuses to cache what it did not see pinned. So only other libraries matter here.

use std::ffi::{c_int, c_void};

use super::{
    coverage, domains,
    sys::{LIBMLX5, MemoryRegion, or_missing},
};
use crate::core::adapter::Route;

/// A stack also registers in these ways as it starts, before it has made its cache.
fn check(route: Route) {
    if matches!(route, Route::Unprotected(_)) {
        coverage::check(route, None);
    }
}

/// DevX registers with a device, and in no domain.
fn check_device(context: *mut c_void) {
    check(domains::route(domains::all_on(context.addr()).next()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_dmabuf_mr(
    domain: *mut c_void,
    offset: u64,
    length: usize,
    iova: u64,
    file: c_int,
    access: c_int,
) -> *mut MemoryRegion {
    check(domains::route(domains::get(domain)));
    // SAFETY: These are our caller's arguments, with a live domain.
    or_missing(unsafe {
        let real = domains::verbs_of(domains::context_of(domain)).and_then(|it| it.reg_dmabuf_mr);
        real.map(|real| real(domain, offset, length, iova, file, access))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_reg_dmabuf_mr(
    domain: *mut c_void,
    offset: u64,
    length: usize,
    iova: u64,
    file: c_int,
    access: c_int,
    mlx5_access: c_int,
) -> *mut MemoryRegion {
    check(domains::route(domains::get(domain)));
    let real = LIBMLX5.of_caller().and_then(|mlx5| mlx5.reg_dmabuf_mr);
    or_missing(real.map(|real| {
        // SAFETY: These are our caller's arguments.
        unsafe { real(domain, offset, length, iova, file, access, mlx5_access) }
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_umem_reg(
    context: *mut c_void,
    start: usize,
    length: usize,
    access: u32,
) -> *mut c_void {
    check_device(context);
    let real = LIBMLX5.of_caller().and_then(|mlx5| mlx5.umem_reg);
    // SAFETY: These are our caller's arguments.
    or_missing(real.map(|real| unsafe { real(context, start, length, access) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_umem_reg_ex(
    context: *mut c_void,
    attributes: *mut c_void,
) -> *mut c_void {
    check_device(context);
    let real = LIBMLX5.of_caller().and_then(|mlx5| mlx5.umem_reg_ex);
    // SAFETY: These are our caller's arguments.
    or_missing(real.map(|real| unsafe { real(context, attributes) }))
}
