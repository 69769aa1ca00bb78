// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the making of a UCP context, through UCX's public interface alone.

use std::{
    cell::Cell,
    ffi::{c_char, c_uint},
    ptr::null,
};

use ummunotify_job::notices::Notice;

use super::{
    cache::CACHES,
    layout::{Status, UCS_ERR_UNSUPPORTED, UCS_OK},
    lookups,
    mapping::{self, CONTEXTS},
};
use crate::{
    loader::{self, Library, symbols},
    process::voice,
};

symbols! { unsafe {
    INIT: unsafe extern "C" fn(c_uint, c_uint, usize, usize, *mut usize) -> Status =
        c"ucp_init_version";
    READ: unsafe extern "C" fn(*const c_char, *const c_char, *mut usize) -> Status =
        c"ucp_config_read";
    MODIFY: unsafe extern "C" fn(usize, *const c_char, *const c_char) -> Status =
        c"ucp_config_modify";
    RELEASE: unsafe extern "C" fn(usize) = c"ucp_config_release";
}}

thread_local! {
    /// Set when an unknown release fails to make a cache.
    pub(super) static WAS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

/// A copy of UCX stays loaded while it has a cache.
pub(super) fn choose_shortcuts() {
    let libucs = CACHES.rows().find_map(|row| Library::containing(row.tag()));
    lookups::choose_shortcuts(libucs.as_ref());
    mapping::choose_shortcuts(libucs.is_some());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucp_init_version(
    major: c_uint,
    minor: c_uint,
    parameters: usize,
    settings: usize,
    context: *mut usize,
    caller: usize,
) -> Status {
    loader::forget_unloaded();
    choose_shortcuts();
    let Some(real) = INIT.for_caller(caller) else {
        return UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: Our caller's other arguments, with its settings or others that are live.
    let init = |settings| unsafe { real(major, minor, parameters, settings, context) };
    WAS_REFUSED.set(false);
    let mut status = init(settings);
    if status != UCS_OK && WAS_REFUSED.get() {
        // SAFETY: They are our caller's settings.
        status = unsafe { init_without_cache(real as usize, settings, init) }.unwrap_or(status);
    }
    if status == UCS_OK {
        // SAFETY: A success has stored the context. The table has no values.
        unsafe {
            if let Some(ended) = CONTEXTS.get(*context) {
                ended.release();
            }
            CONTEXTS.insert(*context, real as usize, ());
        }
    }
    status
}

/// Lets an unknown release start with `UCX_RCACHE_ENABLE=y`, though it cannot make its cache.
///
/// # Safety
///
/// `settings` is 0, or the live settings of the libucp that has the address `libucp`.
unsafe fn init_without_cache(
    libucp: usize,
    settings: usize,
    init: impl Fn(usize) -> Status,
) -> Option<Status> {
    let (read, modify) = (READ.for_caller(libucp)?, MODIFY.for_caller(libucp)?);
    let (release, mut milder) = (RELEASE.for_caller(libucp)?, settings);
    // SAFETY: The settings are the caller's, or are read here and released after their last use.
    let status = unsafe {
        if settings == 0 && read(null(), null(), &mut milder) != UCS_OK {
            return None;
        }
        modify(milder, c"RCACHE_ENABLE".as_ptr(), c"try".as_ptr());
        let status = init(milder);
        if settings == 0 {
            release(milder);
        }
        status
    };
    if status == UCS_OK {
        voice::say(|| Notice::Overriding {
            setting: "UCX_RCACHE_ENABLE=y".into(),
        });
    }
    Some(status)
}
