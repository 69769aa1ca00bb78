// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the functions that register and deregister the process's memory.

use std::{
    cell::Cell,
    ffi::{c_int, c_uint},
    ops::Range,
    ptr::null_mut,
    sync::atomic::Ordering::Relaxed,
};

use super::{
    cache, coverage, domains,
    pinning::{self, Request},
    sys::*,
};
use crate::{
    ledger::{self, Kind, Stack},
    policy::held,
    stacks::{Route, libfabric},
};

thread_local! {
    /// One of libibverbs' functions for registering may call another, and so come back here.
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

/// `may_share` unless the request has more to it than a range and its rights.
///
/// # Safety
///
/// The request's domain is live, and `real` returns null or a new region.
unsafe fn register(request: Request, may_share: bool, real: impl Fn() -> Region) -> Region {
    if IS_REGISTERING.replace(true) {
        return real();
    }
    let known = domains::get(request.domain);
    let route = known.map(|known| known.owner.route());
    let stack = known.and_then(|known| known.owner.stack());
    let mut region = null_mut();
    if let (Some(known), Some(Route::Beneath(reason)), Some(stack)) = (known, route, stack) {
        // SAFETY: The caller vouches for the domain.
        region = unsafe { cache::share(known, stack, reason, &request, may_share) };
    }
    if region.is_null() {
        let record = match (route, stack) {
            (Some(Route::Imported), _) => Some((Stack::Libfabric, Kind::Imported)),
            (None, _) if libfabric::is_serving() => Some((Stack::Libfabric, Kind::Imported)),
            (_, stack) => stack.map(|stack| (stack, Kind::Plain)),
        };
        let pinning = pinning::begin(&request, record);
        if let Some(known) = known {
            coverage::check(known.owner, route, pinning.is_announced);
        }
        // SAFETY: The caller vouches for the region.
        region = unsafe { pinning.run(&request, real) };
    }
    IS_REGISTERING.set(false);
    region
}

fn range(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length)
}

/// Defines a stand-in that takes a domain, a range, perhaps the range's address for peers, and flags.
macro_rules! stand_in {
    ($name:ident for $symbol:ident $(with $iova:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            domain: Domain,
            start: usize,
            length: usize,
            $($iova: u64,)?
            flags: c_uint,
        ) -> Region {
            let request = Request { domain, range: range(start, length), flags };
            // SAFETY: These are our caller's arguments, and libibverbs returns null or a new region.
            unsafe {
                $symbol.for_caller(request.driver()).map_or_else(missing, |real| {
                    let may_share = [$($iova,)?].iter().all(|iova: &u64| *iova == start as u64);
                    register(request, may_share, || real(domain, start, length, $($iova,)? flags))
                })
            }
        }
    };
}

stand_in!(ummunotify_ibv_reg_mr for REG_MR);
stand_in!(ummunotify_ibv_reg_mr_iova for REG_MR_IOVA with iova);
stand_in!(ummunotify_ibv_reg_mr_iova2 for REG_MR_IOVA2 with iova);

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_reg_mr_ex(
    domain: Domain,
    attributes: *mut RegionAttributes,
) -> Region {
    // SAFETY: These are our caller's arguments, of which the mask says what is filled in.
    // libibverbs returns null or a new region.
    unsafe {
        let mask = (*attributes).comp_mask;
        let range = match mask & IBV_REG_MR_MASK_ADDR {
            0 => 0..0,
            _ => range((*attributes).addr, (*attributes).length),
        };
        let may_share = mask == IBV_REG_MR_MASK_ADDR
            || (mask == IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA
                && (*attributes).iova == range.start as u64);
        let request = Request {
            domain,
            range,
            flags: (*attributes).access,
        };
        let real = REG_MR_EX.for_caller(request.driver());
        real.map_or_else(missing, |real| {
            register(request, may_share, || real(domain, attributes))
        })
    }
}

/// Every driver pins through this, however its caller found libibverbs.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_cmd_reg_mr(
    domain: Domain,
    start: usize,
    length: usize,
    iova: u64,
    flags: c_uint,
    region: Region,
    command: usize,
    command_size: usize,
    reply: usize,
    reply_size: usize,
) -> c_int {
    let request = Request {
        domain,
        range: range(start, length),
        flags,
    };
    // SAFETY: These are our caller's arguments. A success has filled in the region's keys.
    unsafe {
        let Some(real) = DRIVER_REG_MR.for_caller(request.driver()) else {
            return libc::ENOSYS;
        };
        let result = Cell::new(0);
        register(request, false, || {
            pinning::before_the_driver_pins();
            result.set(real(
                domain,
                start,
                length,
                iova,
                flags,
                region,
                command,
                command_size,
                reply,
                reply_size,
            ));
            if result.get() == 0 {
                region
            } else {
                null_mut()
            }
        });
        result.get()
    }
}

/// # Safety
///
/// The region is live.
unsafe fn may_be_shared(region: Region) -> bool {
    // SAFETY: The caller vouches for it.
    domains::get(unsafe { (*region).pd }).is_some_and(|known| known.has_cached.load(Relaxed))
}

fn note_unpin(region: Region) {
    if ledger::exists() {
        held::reviewing(|ledger| ledger.note_unpin(region.addr()));
    }
}

/// A region of the cache at libibverbs may be another's too, so it cannot be changed. None of the
/// stacks that are cached there does that.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_rereg_mr(
    region: Region,
    flags: c_int,
    domain: Domain,
    start: usize,
    length: usize,
    access: c_int,
) -> c_int {
    // SAFETY: These are our caller's arguments, with a live region.
    unsafe {
        let real = REREG_MR.for_caller(driver_of((*region).context));
        let Some(real) = real.filter(|_| !may_be_shared(region)) else {
            return with_errno(libc::EOPNOTSUPP, IBV_REREG_MR_ERR_INPUT);
        };
        note_unpin(region);
        real(region, flags, domain, start, length, access)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_dereg_mr(region: Region) -> c_int {
    // SAFETY: Our caller passes a live region, and does not use it after a success.
    unsafe {
        let known = domains::get((*region).pd).filter(|known| known.has_cached.load(Relaxed));
        if known.is_some_and(|known| cache::take_back(known, region)) {
            return 0;
        }
        note_unpin(region);
        DEREG_MR
            .for_caller(driver_of((*region).context))
            .map_or(libc::ENOSYS, |real| real(region))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_cmd_dereg_mr(region: Region) -> c_int {
    note_unpin(region);
    // SAFETY: This is our caller's argument, which is live.
    unsafe {
        DRIVER_DEREG_MR
            .for_caller(driver_of((*region).context))
            .map_or(libc::ENOSYS, |real| real(region))
    }
}
