// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the functions that make and end protection domains and devices.

use std::{ffi::c_int, sync::atomic::Ordering::Relaxed};

use super::{
    cache,
    owners::{DOMAINS, Known, get},
    substitutes,
    sys::{
        ALLOC_PD, CLOSE_DEVICE, DEALLOC_PD, DRIVER_DEALLOC_PD, Device, Domain, driver_of,
        last_errno, missing, with_errno,
    },
};
use crate::{
    ledger::{self, Limits},
    loader,
    policy::held,
    process::table::Row,
    stacks::{Owner, open_mpi},
};

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_alloc_pd(device: *const Device, caller: usize) -> Domain {
    loader::forget_unloaded();
    // SAFETY: This is our caller's argument, which is open.
    let domain = unsafe {
        ALLOC_PD
            .for_caller(driver_of(device))
            .map_or(missing(), |real| real(device).cast_mut())
    };
    if domain.is_null() {
        return domain;
    }
    let (error, owner) = (last_errno(), Owner::of(caller));
    if matches!(owner, Owner::OpenMpi) {
        open_mpi::note_domain();
    }
    if let Some(freed_unseen) = get(domain) {
        // SAFETY: That domain has gone, since this one has its address.
        unsafe { freed_unseen.release() };
    }
    let known = Known::new(owner, cache::limits(owner));
    DOMAINS.insert(domain.addr(), device.addr(), known);
    with_errno(error, domain)
}

fn flush(known: &Row<Known>) {
    if known.has_cached.load(Relaxed) {
        cache::trim(known.key(), Limits::default());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_dealloc_pd(domain: Domain) -> c_int {
    // SAFETY: This is our caller's argument, which is live. After a success nothing uses it.
    unsafe {
        let Some(real) = DEALLOC_PD.for_caller(driver_of((*domain).context)) else {
            return libc::ENOSYS;
        };
        let Some(known) = get(domain) else {
            return real(domain);
        };
        flush(known);
        ledger::close_if_empty();
        // Another thread may be given the address as soon as it is free.
        known.withdraw();
        let result = real(domain);
        match result {
            0 => known.release(),
            _ => known.publish(domain.addr()),
        }
        result
    }
}

/// A library that finds libibverbs with `dlsym` reaches only this.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_cmd_dealloc_pd(domain: Domain) -> c_int {
    ledger::close_if_empty();
    // SAFETY: This is our caller's argument, which is live.
    unsafe {
        let real = DRIVER_DEALLOC_PD.for_caller(driver_of((*domain).context));
        real.map_or(libc::ENOSYS, |real| real(domain))
    }
}

/// A device can be closed with its domains and regions still there.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ibv_close_device(device: *const Device) -> c_int {
    for known in DOMAINS.rows().filter(|row| row.tag() == device.addr()) {
        flush(known);
        // SAFETY: Nothing uses the domains of a device that is being closed.
        unsafe { known.release() };
    }
    held::reviewing(|ledger| ledger.note_closed(device.addr()));
    substitutes::drop_spent();
    ledger::close_if_empty();
    // SAFETY: This is our caller's argument, which is open.
    unsafe {
        CLOSE_DEVICE
            .for_caller(driver_of(device))
            .map_or(-1, |real| real(device))
    }
}
