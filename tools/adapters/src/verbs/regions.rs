// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the functions that register and deregister the process's memory.

use std::{
    cell::Cell,
    ffi::{c_int, c_uint, c_void},
    ptr::null_mut,
};

use ummunotify::Access;

use super::{
    coverage, domains,
    loan::Loan,
    sys::{
        IBV_ACCESS_ON_DEMAND, IBV_REG_MR_MASK_ADDR, IBV_REG_MR_MASK_IOVA, IBV_REREG_MR_ERR_INPUT,
        Libibverbs, MemoryRegion, Region, RegionAttributes, last_errno, or_missing, with_errno,
    },
    tally::Tally,
    unmapped,
};
use crate::core::{
    adapter::Route,
    audit,
    memory::pages_of,
    next_pin,
    pins::{self, Pin},
};

thread_local! {
    /// One of libibverbs' functions for registering may call another, and so come back here.
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

struct Request {
    domain: *mut c_void,
    start: usize,
    length: usize,
    /// `None` unless the registration is of the plain kind, for which a [`Loan`] can stand.
    plain: Option<Access>,
    flags: c_uint,
}

impl Request {
    fn new(domain: *mut c_void, start: usize, length: usize, iova: u64, flags: c_uint) -> Self {
        let plain = Access::from_bits(flags)
            .filter(|access| !access.contains(Access::WINDOW_BIND) && iova == start as u64);
        Self {
            domain,
            start,
            length,
            plain,
            flags,
        }
    }
}

/// # Safety
///
/// The request's domain is live, and `real` returns null or a new region.
unsafe fn register(
    request: Request,
    real: impl Fn(&Libibverbs) -> Option<*mut MemoryRegion>,
) -> *mut MemoryRegion {
    // SAFETY: The caller vouches for it.
    let Some(verbs) = domains::verbs_of(unsafe { domains::context_of(request.domain) }) else {
        return or_missing(None);
    };
    if IS_REGISTERING.replace(true) {
        return or_missing(real(verbs));
    }
    let range = request.start..request.start.saturating_add(request.length);
    let domain = domains::get(request.domain);
    let route = domains::route(domain);
    coverage::check(route, domain.and_then(|domain| domain.adapter));
    let (mut region, mut error) = (null_mut(), 0);
    let mut pin = || {
        region = or_missing(real(verbs));
        error = last_errno();
        // SAFETY: The caller vouches for the region. What stands for it is as live.
        unsafe {
            if matches!(route, Route::Watched) && request.plain.is_some() && request.length != 0 {
                region = Region::new(region, verbs).map_or(region, unmapped::lend);
            }
            region.as_ref().map(MemoryRegion::pinned)
        }
    };
    let mut lent = None;
    match (route, domain.and_then(|it| Some((it, it.adapter?)))) {
        (Route::Watched | Route::Adapter, Some((_, adapter))) => {
            adapter.pin(range.clone(), &mut pin)
        }
        (Route::Beneath(reason), Some((domain, adapter))) => {
            let tally = Tally::of(adapter.stack().name, reason);
            let lend = |access| domain.beneath.lend(range.clone(), access, tally);
            lent = request.plain.and_then(lend);
            lent.is_none().then(pin);
        }
        _ => _ = pin(),
    }
    IS_REGISTERING.set(false);
    let region = lent.unwrap_or(region);
    if !region.is_null() && !range.is_empty() && request.flags & IBV_ACCESS_ON_DEMAND == 0 {
        let is_writable = Access::from_bits_retain(request.flags).is_writable();
        let pages = pages_of(&range);
        let pin = Pin { pages, is_writable };
        next_pin::note_pin(&pin);
        audit::note_pin(&pin);
        pins::add(region.addr(), pin);
    }
    with_errno(error, region)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr(
    domain: *mut c_void,
    start: usize,
    length: usize,
    access: c_uint,
) -> *mut MemoryRegion {
    let request = Request::new(domain, start, length, start as u64, access);
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a new region.
    unsafe {
        register(request, |verbs| {
            Some(verbs.reg_mr?(domain, start, length, access))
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
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a new region.
    unsafe {
        register(Request::new(domain, start, length, iova, access), |verbs| {
            Some(verbs.reg_mr_iova?(domain, start, length, iova, access))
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
    // SAFETY: These are our caller's arguments, and libibverbs returns null or a new region.
    unsafe {
        register(Request::new(domain, start, length, iova, access), |verbs| {
            Some(verbs.reg_mr_iova2?(domain, start, length, iova, access))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr_ex(
    domain: *mut c_void,
    attributes: *mut RegionAttributes,
) -> *mut MemoryRegion {
    // SAFETY: These are our caller's arguments, of which the mask says what is filled in.
    // libibverbs returns null or a new region.
    unsafe {
        let has = |field| (*attributes).comp_mask & field != 0;
        let (start, length) = match has(IBV_REG_MR_MASK_ADDR) {
            true => ((*attributes).addr, (*attributes).length),
            false => (0, 0),
        };
        let iova = match has(IBV_REG_MR_MASK_IOVA) {
            true => (*attributes).iova,
            false => start as u64,
        };
        let mut request = Request::new(domain, start, length, iova, (*attributes).access);
        if (*attributes).comp_mask & !IBV_REG_MR_MASK_IOVA != IBV_REG_MR_MASK_ADDR {
            request.plain = None;
        }
        register(request, |verbs| Some(verbs.reg_mr_ex?(domain, attributes)))
    }
}

/// What a loan stands for may be another's too, or gone, so it cannot be changed. None of the
/// stacks that get loans does that.
#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_rereg_mr(
    region: *mut MemoryRegion,
    flags: c_int,
    domain: *mut c_void,
    start: usize,
    length: usize,
    access: c_int,
) -> c_int {
    // SAFETY: These are our caller's arguments, with a live region.
    unsafe {
        let real = domains::verbs_of((*region).context.addr()).and_then(|verbs| verbs.rereg_mr);
        match real.filter(|_| Loan::of(region).is_none()) {
            Some(real) => {
                pins::remove(region.addr(), &(*region).range());
                real(region, flags, domain, start, length, access)
            }
            None => with_errno(libc::EOPNOTSUPP, IBV_REREG_MR_ERR_INPUT),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(region: *mut MemoryRegion) -> c_int {
    // SAFETY: Our caller passes a live region, and does not use it after a success.
    unsafe {
        let adapter = domains::get((*region).pd).and_then(|domain| domain.adapter);
        adapter.inspect(|adapter| adapter.before_unpin(&(*region).pinned()));
        pins::remove(region.addr(), &(*region).range());
        if let Some(loan) = Loan::of(region) {
            return Loan::end(loan);
        }
        let real = domains::verbs_of((*region).context.addr()).and_then(|verbs| verbs.dereg_mr);
        real.map_or(libc::ENOSYS, |real| real(region))
    }
}
