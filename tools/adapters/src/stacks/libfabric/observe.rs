// SPDX-License-Identifier: BSD-2-Clause

//! For `ummunotify audit`: sees each `fi_mr_reg`, by giving fabrics and domains tables of our own.

use std::{
    ffi::{c_int, c_void},
    ptr::from_mut,
};

use super::{
    audit,
    sys::{
        fi_info, fi_mr_attr, fi_ops_fabric, fi_ops_mr, fid, fid_domain, fid_fabric, fid_mr, iovec,
    },
};

/// A changed copy of a table, through which the original can be found.
#[repr(C)]
struct Wrapped<T> {
    table: T,
    original: T,
}

/// Puts a changed copy in the place of a table. The copy's `size` is the smaller of the original's
/// and `T`'s, so that no caller looks for an operation that the copy lacks.
///
/// # Safety
///
/// `T` is one of libfabric's tables: a `usize` that holds its size, and then optional functions.
/// `*table` is null or a live one, of any release.
unsafe fn wrap<T: Copy>(table: &mut *mut T, change: impl FnOnce(T) -> T) {
    if table.is_null() {
        return;
    }
    // SAFETY: Zeroes are a valid `T`. The original has as many bytes as its first word says, and
    // no more than those, or than a `T` holds, are copied.
    let original = unsafe {
        let mut copy: T = std::mem::zeroed();
        let size = size_of::<T>().min(*table.cast::<usize>());
        (&raw mut copy).cast::<u8>().copy_from(table.cast(), size);
        *(&raw mut copy).cast::<usize>() = size;
        copy
    };
    let wrapped = Wrapped {
        table: change(original),
        original,
    };
    *table = from_mut(Box::leak(Box::new(wrapped))).cast();
}

/// # Safety
///
/// [`wrap`] made `table`.
unsafe fn original<T: Copy>(table: *mut T) -> T {
    // SAFETY: It is the first field of a `Wrapped` that is never freed.
    unsafe { (*table.cast::<Wrapped<T>>()).original }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    /// Wraps a table of so many words, and returns the words of the copy.
    fn wrapped(words: usize) -> [usize; 4] {
        let mut given = vec![7; words];
        given[0] = size_of_val(&given[..]);
        let mut table = given.as_mut_ptr().cast::<fi_ops_mr>();
        // SAFETY: The table starts with its size, and its functions are never called. The copy is
        // a live `fi_ops_mr`.
        unsafe {
            wrap(&mut table, |table| table);
            std::mem::transmute(*table)
        }
    }

    #[test]
    fn a_newer_table_claims_only_what_was_copied() {
        assert_eq!(wrapped(6), [32, 7, 7, 7]);
    }

    #[test]
    fn an_older_table_is_not_read_past_its_end() {
        assert_eq!(wrapped(2), [16, 7, 0, 0]);
    }
}
