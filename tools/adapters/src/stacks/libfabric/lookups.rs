// SPDX-License-Identifier: BSD-2-Clause

//! Sees each `fi_mr_reg`, by giving fabrics and domains tables of our own.
//!
//! libfabric asks its monitor with its cache locked, when nothing can be evicted. So the dead are
//! evicted here first, and libfabric unpins them before it pins anything new. For an audit, a
//! lookup that does not pin is a hit.

use std::{
    ffi::{c_int, c_void},
    ptr::null,
    sync::atomic::Ordering::Relaxed,
};

use super::{
    import,
    instance::Instance,
    kdreg2, polling, self_test,
    sys::{
        fi_info, fi_mr_attr, fi_ops_fabric, fi_ops_mr, fid, fid_domain, fid_fabric, fid_mr, iovec,
    },
    tables::{original, wrap},
};
use crate::{
    ledger::{self, Stack, gate},
    policy::audit,
    process,
};

const MISSING: c_int = -libc::ENOSYS;

/// # Safety
///
/// The fabric is open. No other thread has it yet, unless this has been called for it before.
pub(super) unsafe fn observe(fabric: *mut fid_fabric) {
    // SAFETY: An open fabric has a live table, and the caller vouches that we may replace it.
    unsafe {
        wrap(&mut (*fabric).ops, |table| fi_ops_fabric {
            domain: Some(open_domain),
            ..table
        })
    };
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    domain: *mut *mut fid_domain,
    context: *mut c_void,
) -> c_int {
    let observed = |table| fi_ops_mr {
        reg: Some(register),
        regv: Some(register_vector),
        regattr: Some(register_attributes),
        ..table
    };
    let is_untried = |it: &Instance| it.is_started.load(Relaxed) && !it.is_trusted.load(Relaxed);
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. After a
    // success, the domain is open and nobody else has it yet.
    unsafe {
        let real = original((*fabric).ops).domain;
        let result = real.map_or(MISSING, |real| real(fabric, info, domain, context));
        if result == 0
            && kdreg2::is_chosen()
            && Instance::all().any(|it| it.is_left_alone.load(Relaxed))
        {
            kdreg2::confirm();
        }
        if result == 0 {
            if Instance::all().any(|it| it.hides_pins.load(Relaxed)) {
                polling::observe(*domain);
            }
            if Instance::all().any(is_untried) {
                self_test::run(*domain);
            }
            wrap(&mut (**domain).mr, observed);
        }
        result
    }
}

/// # Safety
///
/// If `call` returns 0, `buffer` is null or valid, and `*region` is valid.
unsafe fn look_up(
    buffer: *const iovec,
    region: *mut *mut fid_mr,
    call: impl FnOnce() -> c_int,
) -> c_int {
    if !process::is_audited() {
        import::sweep();
        return call();
    }
    audit::note_lookup(Stack::Libfabric);
    let (since, result) = (ledger::now(), call());
    if result == 0 && !buffer.is_null() {
        // SAFETY: The caller vouches for both.
        let (buffer, key) = unsafe { (*buffer, (**region).key) };
        let range = buffer.iov_base.addr()..buffer.iov_base.addr().saturating_add(buffer.iov_len);
        audit::judge(Stack::Libfabric, range.clone(), |it| {
            it.imported_with_key(key, &range, since)
        });
    }
    result
}

/// Defines an operation that costs little more than a jump while the gate is open.
macro_rules! operation {
    ($name:ident, $field:ident, $buffer:expr, $region:ident, $($argument:ident: $type:ty),*) => {
        unsafe extern "C" fn $name(domain: *mut fid, $($argument: $type),*) -> c_int {
            #[inline(never)]
            unsafe extern "C" fn checked(domain: *mut fid, $($argument: $type),*) -> c_int {
                // SAFETY: We are called through a wrapped table, with our caller's arguments.
                unsafe {
                    let real = original((*domain.cast::<fid_domain>()).mr).$field;
                    let call = || real.map_or(MISSING, |real| real(domain, $($argument),*));
                    look_up($buffer, $region, call)
                }
            }
            // SAFETY: We are called through a wrapped table, with our caller's arguments.
            unsafe {
                let real = original((*domain.cast::<fid_domain>()).mr).$field;
                let real = real.filter(|_| gate::is_open(Stack::Libfabric));
                real.unwrap_or(checked)(domain, $($argument),*)
            }
        }
    };
}

operation!(register, reg, &iovec { iov_base: start.cast_mut(), iov_len: length }, region,
    start: *const c_void, length: usize, access: u64, offset: u64, key: u64, flags: u64,
    region: *mut *mut fid_mr, context: *mut c_void);
operation!(register_vector, regv, if count == 0 { null() } else { buffers }, region,
    buffers: *const iovec, count: usize, access: u64, offset: u64, key: u64, flags: u64,
    region: *mut *mut fid_mr, context: *mut c_void);
operation!(register_attributes, regattr, first_buffer(attributes), region,
    attributes: *const fi_mr_attr, flags: u64, region: *mut *mut fid_mr);

/// If the union holds a dmabuf instead, that is larger than an iovec, and matches no registration.
///
/// # Safety
///
/// The attributes are null or live. Only the first two are read, which every release has.
unsafe fn first_buffer(attributes: *const fi_mr_attr) -> *const iovec {
    // SAFETY: The caller vouches for it.
    unsafe {
        match attributes.is_null() || (*attributes).iov_count == 0 {
            true => null(),
            false => (*attributes).__bindgen_anon_1.mr_iov,
        }
    }
}
