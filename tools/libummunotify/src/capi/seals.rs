// SPDX-License-Identifier: BSD-2-Clause

//! Telling a needless report from a replacement.

use std::{
    ffi::{c_int, c_void},
    mem::ManuallyDrop,
    ptr::NonNull,
};

use super::{
    backend::Either,
    cache::ummunotify_handle,
    ranges::ummunotify_range,
    status::{given, guarded},
};
use crate::{
    cache::Handle,
    error::{Error, Result},
    monitor::Verdict,
};

/// # Safety
///
/// The library filled `handle` in.
unsafe fn held(handle: Option<&ummunotify_handle>) -> Result<ManuallyDrop<Handle<'_, Either>>> {
    let handle = given(handle)?;
    let entry = NonNull::new(handle.entry).ok_or(Error::Invalid("the handle was released"))?;
    // SAFETY: The handle is out, so its cache cannot be closed. It is borrowed, so it stays out.
    Ok(unsafe { given(handle.cache.as_ref())?.0.borrow_raw(entry.cast()) })
}

/// Has the module record a registration's pages, so that `ummunotify_handle_check` can tell a
/// needless report from a replacement. Do this for a handle that will be held for long, as by a
/// window. It takes time in proportion to the registration.
///
/// It fails if the registration is not cached or has been invalidated, if it is not of ordinary
/// memory, and at a limit of the module. The handle still works.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_handle_seal(handle: Option<&ummunotify_handle>) -> c_int {
    // SAFETY: The caller gives a handle of the library's.
    guarded(|| unsafe { held(handle) }?.seal())
}

/// Tells whether a handle is still good for `length` bytes at `address`. It returns 0 if they have
/// the pages that were pinned, `ESTALE` if they have others, `EFAULT` if they are not all mapped,
/// and `ENODATA` if it cannot tell. Those answers leave the message of `ummunotify_last_error` as
/// it was.
///
/// While nothing has been reported, it makes no system call. After a report, it needs a seal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_handle_check(
    handle: Option<&ummunotify_handle>,
    address: *const c_void,
    length: usize,
) -> c_int {
    let mut verdict = Verdict::Unknown;
    let errno = guarded(|| {
        // SAFETY: The caller gives a handle of the library's.
        verdict = unsafe { held(handle) }?.check(address as usize, length);
        Ok(())
    });
    match verdict {
        _ if errno != 0 => errno,
        Verdict::Same => 0,
        Verdict::Replaced => libc::ESTALE,
        Verdict::Unmapped => libc::EFAULT,
        Verdict::Unknown => libc::ENODATA,
    }
}

/// Has the module record which pages a range has, for `ummunotify_range_recheck`. The whole range
/// must be pinned, from before this call until the last recheck. `writable` says whether that pin
/// is. From now on every invalidation of the range is reported.
///
/// Sealing costs nearly as much as a registration. So seal only where a registration was once
/// lost to `UMMUNOTIFY_HIT_CLEARED` alone. If it fails, the range is as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_seal(
    range: Option<&ummunotify_range>,
    writable: bool,
) -> c_int {
    guarded(|| given(range)?.watch.seal(writable))
}

/// Makes a sealed range valid again if it has the same pages, and tells whether it is valid. It
/// faults in the part that was reported, so call it when the memory is about to be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_range_recheck(range: Option<&ummunotify_range>) -> bool {
    let mut is_valid = false;
    guarded(|| given(range).map(|range| is_valid = range.watch.recheck()));
    is_valid
}
