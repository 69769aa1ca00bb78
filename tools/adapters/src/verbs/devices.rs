// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the functions that find and close devices, and make and free protection domains.

use std::{
    ffi::{c_int, c_void},
    ptr::NonNull,
};

use super::{
    domains,
    sys::{LIBIBVERBS, LIBMLX5, last_errno, or_missing, with_errno},
    unmapped,
};
use crate::core::process;

/// Every user of RDMA starts here, where libibverbs loads its drivers. So this is the place for
/// all that takes the loader's lock.
#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_get_device_list(count: *mut c_int) -> *mut c_void {
    let real = LIBIBVERBS
        .of_caller()
        .and_then(|verbs| verbs.get_device_list);
    // SAFETY: This is our caller's argument.
    let list = or_missing(real.map(|real| unsafe { real(count) }));
    let error = last_errno();
    LIBMLX5.prepare();
    domains::stand_ins();
    process::look_for_mpi();
    with_errno(error, list)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_alloc_pd(context: *mut c_void) -> *mut c_void {
    let made = domains::verbs_of(context.addr()).and_then(|verbs| {
        // SAFETY: This is our caller's argument.
        let domain = unsafe { verbs.alloc_pd?(context) };
        if let Some(domain) = NonNull::new(domain) {
            // SAFETY: It is new. Whoever makes a domain through us frees it through us, below.
            unsafe { domains::add(domain, context.addr(), verbs) };
        }
        Some(domain)
    });
    or_missing(made)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dealloc_pd(domain: *mut c_void) -> c_int {
    // SAFETY: Our caller passes a live domain.
    let verbs = domains::verbs_of(unsafe { domains::context_of(domain) });
    let Some(real) = verbs.and_then(|verbs| verbs.dealloc_pd) else {
        return libc::ENOSYS;
    };
    // SAFETY: This is our caller's argument.
    domains::close(domain, || unsafe { real(domain) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_close_device(context: *mut c_void) -> c_int {
    let real = domains::verbs_of(context.addr()).and_then(|verbs| verbs.close_device);
    domains::close_all_on(context.addr());
    unmapped::forget_all_on(context.addr());
    // SAFETY: This is our caller's argument.
    real.map_or(-1, |real| unsafe { real(context) })
}
