// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for libibverbs, and so sees each registration just before it pins.

mod beneath;
pub(crate) mod coverage;
mod domains;
pub(crate) mod sys;
pub(crate) mod tally;

use std::{
    cell::Cell,
    ffi::{c_int, c_uint, c_void},
    ptr::{NonNull, null_mut},
};

use self::{sys::MemoryRegion, tally::Tally};
use crate::core::{adapter::Route, process};

const UNKNOWN_DOMAIN: Route =
    Route::Unprotected("memory is registered in a protection domain that no adapter saw made");

thread_local! {
    /// One of libibverbs' functions for registering may call another, and so come back here.
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

fn errno() -> *mut c_int {
    // SAFETY: It only gives the address of this thread's variable.
    unsafe { libc::__errno_location() }
}

fn with_errno<T>(error: c_int, result: T) -> T {
    // SAFETY: The variable lives as long as this thread.
    unsafe { *errno() = error };
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_alloc_pd(context: *mut c_void) -> *mut c_void {
    let Some(real) = sys::ALLOC_PD.get() else {
        return with_errno(libc::ENOSYS, null_mut());
    };
    sys::find_symbols();
    process::look_for_mpi();
    // SAFETY: This is our caller's argument.
    let domain = unsafe { real(context) };
    if let Some(domain) = NonNull::new(domain) {
        // SAFETY: It is new. Whoever makes a domain through us frees it through us, below.
        unsafe { domains::add(domain, context.addr()) };
    }
    domain
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dealloc_pd(domain: *mut c_void) -> c_int {
    let Some(real) = sys::DEALLOC_PD.get() else {
        return libc::ENOSYS;
    };
    // SAFETY: This is our caller's argument.
    domains::close(domain, || unsafe { real(domain) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_close_device(context: *mut c_void) -> c_int {
    domains::close_all_on(context.addr());
    // SAFETY: This is our caller's argument.
    unsafe { sys::CLOSE_DEVICE.get().map_or(-1, |real| real(context)) }
}

struct Request {
    domain: *mut c_void,
    start: usize,
    length: usize,
    iova: u64,
    access: c_uint,
}

/// # Safety
///
/// `real` returns null or a live region.
unsafe fn register(
    request: Request,
    real: impl Fn() -> Option<*mut MemoryRegion>,
) -> *mut MemoryRegion {
    let real = || real().unwrap_or_else(|| with_errno(libc::ENOSYS, null_mut()));
    if IS_REGISTERING.replace(true) {
        return real();
    }
    let (mut region, mut error) = (null_mut(), 0);
    let mut pin = || {
        region = real();
        // SAFETY: `errno` is this thread's, and the caller vouches for the region.
        unsafe {
            error = *errno();
            region.as_ref().map(MemoryRegion::pinned)
        }
    };
    let range = request.start..request.start.saturating_add(request.length);
    let domain = domains::get(request.domain);
    let route = domain.map_or(UNKNOWN_DOMAIN, |domain| domain.route());
    if !process::is_audited() {
        coverage::check(route);
    }
    let mut lent = None;
    match (
        route,
        domain.and_then(|domain| Some((domain, domain.adapter?))),
    ) {
        (Route::Adapter, Some((_, adapter))) => adapter.pin(range, &mut pin),
        (Route::Beneath(reason), Some((domain, adapter)))
            if request.iova == request.start as u64 =>
        {
            let tally = Tally::of(adapter.stack().name, reason);
            lent = domain.beneath.lend(range, request.access, tally);
            lent.is_none().then(pin);
        }
        _ => _ = pin(),
    }
    IS_REGISTERING.set(false);
    lent.unwrap_or_else(|| with_errno(error, region))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr(
    domain: *mut c_void,
    start: usize,
    length: usize,
    access: c_uint,
) -> *mut MemoryRegion {
    let request = Request {
        domain,
        start,
        length,
        iova: start as u64,
        access,
    };
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a live region.
    unsafe {
        register(request, || {
            Some(sys::REG_MR.get()?(domain, start, length, access))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr_iova(
    domain: *mut c_void,
    start: usize,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut MemoryRegion {
    let request = Request {
        domain,
        start,
        length,
        iova,
        access,
    };
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a live region.
    unsafe {
        register(request, || {
            Some(sys::REG_MR_IOVA.get()?(domain, start, length, iova, access))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr_iova2(
    domain: *mut c_void,
    start: usize,
    length: usize,
    iova: u64,
    access: c_uint,
) -> *mut MemoryRegion {
    let request = Request {
        domain,
        start,
        length,
        iova,
        access,
    };
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a live region.
    unsafe {
        register(request, || {
            Some(sys::REG_MR_IOVA2.get()?(
                domain, start, length, iova, access,
            ))
        })
    }
}

/// A region that the cache has lent may be another's too, so it cannot be changed.
#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_rereg_mr(
    region: *mut MemoryRegion,
    flags: c_int,
    domain: *mut c_void,
    start: usize,
    length: usize,
    access: c_int,
) -> c_int {
    // SAFETY: Our caller passes a live region.
    let present = domains::get(unsafe { (*region).pd });
    let is_lent = present.is_some_and(|present| present.beneath.has_lent(region));
    match sys::REREG_MR.get().filter(|_| !is_lent) {
        // SAFETY: These are our caller's arguments.
        Some(real) => unsafe { real(region, flags, domain, start, length, access) },
        None => with_errno(libc::EOPNOTSUPP, sys::IBV_REREG_MR_ERR_INPUT),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(region: *mut MemoryRegion) -> c_int {
    // SAFETY: Our caller passes a live region.
    let (domain, pinned) = unsafe { ((*region).pd, (*region).pinned()) };
    if let Some(domain) = domains::get(domain) {
        if domain.beneath.take_back(region) {
            return 0;
        }
        domain
            .adapter
            .inspect(|adapter| adapter.before_unpin(&pinned));
    }
    // SAFETY: This is our caller's argument.
    unsafe {
        sys::DEREG_MR
            .get()
            .map_or(libc::ENOSYS, |real| real(region))
    }
}
