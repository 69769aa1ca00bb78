// SPDX-License-Identifier: BSD-2-Clause

//! Tries a release that we do not know, on each domain that it opens until it passes.

use std::{
    ffi::{c_int, c_void},
    ptr::null_mut,
    sync::atomic::Ordering::Relaxed,
};

use super::{
    import::{HAS_TRIALS, TRIAL, Trial, evict},
    sys::{fi_info, fi_ops_fabric, fid_domain, fid_fabric},
    tables::{original, wrap},
};

pub(crate) const FI_SEND: u64 = 1 << 11;

/// A whole number of pages, of any size.
const SIZE: usize = 64 << 10;

/// # Safety
///
/// The fabric is open, and no other thread has it yet.
pub(super) unsafe fn arrange(fabric: *mut fid_fabric) {
    let testing = |table| fi_ops_fabric {
        domain: Some(open_domain),
        ..table
    };
    // SAFETY: An open fabric has a live table, and the caller vouches that we may replace it.
    unsafe { wrap(&mut (*fabric).ops, testing) }
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    info: *mut fi_info,
    domain: *mut *mut fid_domain,
    context: *mut c_void,
) -> c_int {
    // SAFETY: We are called through a wrapped table, and pass on our caller's arguments. After a
    // success, the domain is open and nobody else has it yet.
    unsafe {
        let result = original((*fabric).ops)
            .domain
            .map_or(-libc::ENOSYS, |real| real(fabric, info, domain, context));
        if result == 0 {
            run(*domain);
        }
        result
    }
}

/// Uses a buffer twice, replaces its pages, and uses it again. The second use must hit, after a
/// check with the monitor, and the third must miss.
///
/// # Safety
///
/// The domain is open, and no other thread has it yet.
unsafe fn run(domain: *mut fid_domain) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
    // SAFETY: The kernel picks addresses that nothing else uses.
    let buffer = unsafe {
        libc::mmap(
            null_mut(),
            SIZE,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
    if buffer == libc::MAP_FAILED {
        return;
    }
    let use_buffer = || {
        let mut region = null_mut();
        // SAFETY: This is what the inline `fi_mr_reg` and `fi_close` do, on the caller's domain.
        unsafe {
            let register = (*(*domain).mr).reg?;
            if register(
                domain.cast(),
                buffer,
                SIZE,
                FI_SEND,
                0,
                0,
                0,
                &mut region,
                null_mut(),
            ) != 0
            {
                return None;
            }
            (*(*region).fid.ops).close?(region.cast());
        }
        TRIAL.get().map(|trial| (trial.subscriptions, trial.checks))
    };
    HAS_TRIALS.store(true, Relaxed);
    TRIAL.set(Some(Trial::default()));
    use_buffer();
    let hits = use_buffer() == Some((1, 1));
    // SAFETY: The buffer is ours, and nothing reads it.
    unsafe { libc::madvise(buffer, SIZE, libc::MADV_DONTNEED) };
    let misses = matches!(use_buffer(), Some((2, _)));
    if let Some(instance) = TRIAL
        .take()
        .and_then(|trial| trial.instance)
        .filter(|_| hits && misses)
    {
        instance.trusted.store(true, Relaxed);
    }
    // A release that has failed would go on serving the entry.
    evict(&(buffer.addr()..buffer.addr() + SIZE));
    // SAFETY: The buffer is ours, and is not used again.
    unsafe { libc::munmap(buffer, SIZE) };
}
