// SPDX-License-Identifier: GPL-2.0

//! Which pages are behind the caller's addresses.
//!
//! C header: `include/linux/mm.h`

use kernel::{bindings, current, ffi::c_int};

use crate::os::interface::{Lookup, PageId};

#[allow(improper_ctypes)]
extern "C" {
    /// `put_page()`, from `helpers.c`. The exported `release_pages()` would not do, because it
    /// skips the huge zero page, to which `get_user_pages()` does take references.
    fn umn_put_page(page: *mut bindings::page);
}

/// Names the pages from `start` on, and returns how many it could. It keeps no reference to them.
pub(crate) fn identify_pages(start: u64, ids: &mut [PageId], lookup: Lookup) -> usize {
    let (Ok(count), Some(_)) = (c_int::try_from(ids.len()), current!().mm()) else {
        return 0;
    };
    let (start, pages) = (start as usize, ids.as_mut_ptr().cast());
    let flags = if lookup.write {
        bindings::FOLL_WRITE
    } else {
        0
    };
    // SAFETY: The task has an address space, and the kernel checks the addresses. `ids` has room
    // for `count` pointers, and any pointer is a valid `PageId`.
    let found = unsafe {
        if lookup.may_fault {
            let flags = flags | bindings::FOLL_NOWAIT;
            bindings::get_user_pages_unlocked(start, ids.len(), pages, flags) as c_int
        } else {
            bindings::get_user_pages_fast_only(start, count, flags, pages)
        }
    }
    .max(0) as usize;
    for index in 0..found {
        // SAFETY: The call above stored that many pages, and took a reference to each.
        unsafe { umn_put_page(*pages.add(index)) };
    }
    found
}
