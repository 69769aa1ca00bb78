// SPDX-License-Identifier: BSD-2-Clause

//! For `ummunotify audit`: sees each `fi_mr_reg`, by giving fabrics and domains tables of our own.

use std::ffi::{c_int, c_void};

use super::{
    audit,
    sys::{
        fi_info, fi_mr_attr, fi_ops_fabric, fi_ops_mr, fid, fid_domain, fid_fabric, fid_mr, iovec,
    },
    tables::{original, wrap},
};

/// # Safety
///
/// The fabric is open, and no other thread has it yet.
pub(super) unsafe fn fabric(fabric: *mut fid_fabric) {
    let observed = |table| fi_ops_fabric {
        domain: Some(open_domain),
        ..table
    };
    // SAFETY: An open fabric has a live table, and the caller vouches that we may replace it.
    unsafe { wrap(&mut (*fabric).ops, observed) }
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
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. After a
    // success, the domain is open and nobody else has it yet.
    unsafe {
        let result = original((*fabric).ops)
            .domain
            .map_or(-libc::ENOSYS, |real| real(fabric, info, domain, context));
        if result == 0 {
            wrap(&mut (**domain).mr, observed);
        }
        result
    }
}

/// # Safety
///
/// `domain` has a wrapped table. If `call` returns 0, `buffer` and `*region` are valid.
unsafe fn observe(
    domain: *mut fid,
    buffer: *const iovec,
    region: *mut *mut fid_mr,
    call: impl FnOnce(fi_ops_mr) -> Option<c_int>,
) -> c_int {
    // SAFETY: The caller vouches for all three.
    unsafe {
        let mut result = -libc::ENOSYS;
        audit::lookup(|| {
            result = call(original((*domain.cast::<fid_domain>()).mr)).unwrap_or(result);
            let buffer = buffer.as_ref().filter(|_| result == 0)?;
            let start = buffer.iov_base as usize;
            Some(((**region).key, start..start.saturating_add(buffer.iov_len)))
        });
        result
    }
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    length: usize,
    access: u64,
    offset: u64,
    key: u64,
    flags: u64,
    region: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    let buffer = iovec {
        iov_base: start.cast_mut(),
        iov_len: length,
    };
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments.
    unsafe {
        observe(domain, &buffer, region, |real| {
            Some(real.reg?(
                domain, start, length, access, offset, key, flags, region, context,
            ))
        })
    }
}

unsafe extern "C" fn register_vector(
    domain: *mut fid,
    buffers: *const iovec,
    count: usize,
    access: u64,
    offset: u64,
    key: u64,
    flags: u64,
    region: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    let first = if count == 0 {
        std::ptr::null()
    } else {
        buffers
    };
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments.
    unsafe {
        observe(domain, first, region, |real| {
            Some(real.regv?(
                domain, buffers, count, access, offset, key, flags, region, context,
            ))
        })
    }
}

unsafe extern "C" fn register_attributes(
    domain: *mut fid,
    attributes: *const fi_mr_attr,
    flags: u64,
    region: *mut *mut fid_mr,
) -> c_int {
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. Only the
    // first two attributes are read, which every release has. If the union holds a dmabuf instead,
    // that is larger than an iovec, and matches no registration.
    unsafe {
        let first = if attributes.is_null() || (*attributes).iov_count == 0 {
            std::ptr::null()
        } else {
            (*attributes).__bindgen_anon_1.mr_iov
        };
        observe(domain, first, region, |real| {
            Some(real.regattr?(domain, attributes, flags, region))
        })
    }
}
