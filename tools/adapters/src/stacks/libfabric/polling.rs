// SPDX-License-Identifier: BSD-2-Clause

//! Evicts while the program polls, for providers that look buffers up inside their transfers.
//!
//! libfabric asks its monitor with its cache locked, when nothing can be evicted, and these
//! providers' users may never call `fi_mr_reg`. Dead entries would then stay pinned.

use std::ffi::c_int;

use super::{
    import,
    sys::{fid, fid_domain},
    tables::{original, wrap},
};
use crate::ledger::{Stack, gate};

/// Operations that are only copied. There is room for more than any release has.
type Others = [usize; 13];

/// `struct fi_ops_domain`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct DomainOperations {
    size: usize,
    av_open: usize,
    pub(crate) cq_open:
        Option<unsafe extern "C" fn(*mut fid_domain, usize, *mut *mut Queue, usize) -> c_int>,
    others: Others,
}

/// `struct fi_ops_cq`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct QueueOperations {
    size: usize,
    pub(crate) read: Option<unsafe extern "C" fn(*mut Queue, usize, usize) -> isize>,
    pub(crate) readfrom: Option<unsafe extern "C" fn(*mut Queue, usize, usize, usize) -> isize>,
    others: Others,
}

/// `struct fid_cq`.
#[repr(C)]
pub(crate) struct Queue {
    fid: fid,
    pub(crate) ops: *mut QueueOperations,
}

const MISSING: c_int = -libc::ENOSYS;

/// # Safety
///
/// The domain is open, and no other thread has it yet.
pub(super) unsafe fn observe(domain: *mut fid_domain) {
    // SAFETY: An open domain has such a table, and the caller vouches that we may replace it.
    unsafe {
        let table = (&raw mut (*domain).ops).cast::<*mut DomainOperations>();
        wrap(&mut *table, |table| DomainOperations {
            cq_open: Some(open_queue),
            ..table
        });
    }
}

unsafe extern "C" fn open_queue(
    domain: *mut fid_domain,
    attributes: usize,
    queue: *mut *mut Queue,
    context: usize,
) -> c_int {
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. After a
    // success, the queue is open and nobody else has it yet.
    unsafe {
        let real = original((*domain).ops.cast::<DomainOperations>()).cq_open;
        let result = real.map_or(MISSING, |real| real(domain, attributes, queue, context));
        if result == 0 {
            wrap(&mut (**queue).ops, |table| QueueOperations {
                read: Some(read),
                readfrom: Some(read_from),
                ..table
            });
        }
        result
    }
}

/// # Safety
///
/// We have been called through the queue's table.
#[inline(always)]
unsafe fn after_a_sweep(queue: *mut Queue) -> &'static QueueOperations {
    if !gate::is_open(Stack::Libfabric) {
        import::sweep();
    }
    // SAFETY: So `open_queue` has wrapped it.
    unsafe { original((*queue).ops) }
}

unsafe extern "C" fn read(queue: *mut Queue, entries: usize, count: usize) -> isize {
    // SAFETY: These are our caller's arguments.
    unsafe {
        let real = after_a_sweep(queue).read;
        real.map_or(MISSING as isize, |real| real(queue, entries, count))
    }
}

unsafe extern "C" fn read_from(
    queue: *mut Queue,
    entries: usize,
    count: usize,
    sources: usize,
) -> isize {
    // SAFETY: These are our caller's arguments.
    unsafe {
        let real = after_a_sweep(queue).readfrom;
        real.map_or(MISSING as isize, |real| {
            real(queue, entries, count, sources)
        })
    }
}
