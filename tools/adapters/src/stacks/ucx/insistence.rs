// SPDX-License-Identifier: BSD-2-Clause

//! Lets an unknown release start with `UCX_RCACHE_ENABLE=y`, though it cannot make its cache.
//!
//! This uses only UCX's public interface.

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_uint, c_void},
    ptr::null,
};

use ummunotify_job::{notices::Notice, stacks::UCX};

use super::layout::{Status, UCS_ERR_UNSUPPORTED, UCS_OK};
use crate::core::{
    symbols::{provider, symbol},
    voice,
};

thread_local! {
    /// Set when an unknown release fails to make a cache.
    pub(super) static WAS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

type Object = *const c_void;
type Init = unsafe extern "C" fn(c_uint, c_uint, Object, Object, *mut Object) -> Status;
type Read = unsafe extern "C" fn(*const c_char, *const c_char, *mut Object) -> Status;
type Modify = unsafe extern "C" fn(Object, *const c_char, *const c_char) -> Status;
type Release = unsafe extern "C" fn(Object);

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_init_version(
    major: c_uint,
    minor: c_uint,
    parameters: Object,
    settings: Object,
    context: *mut Object,
) -> Status {
    const INIT: &CStr = c"ucp_init_version";
    // SAFETY: The types are those in UCX's header. The arguments are our caller's, or settings that
    // were read here and are released after their last use.
    let attempt = || unsafe {
        let libucp = provider(UCX.library, INIT)?;
        let real: Init = symbol(&libucp, INIT)?;
        WAS_REFUSED.set(false);
        let status = real(major, minor, parameters, settings, context);
        if status == UCS_OK || !WAS_REFUSED.get() {
            return Some(status);
        }
        let read: Read = symbol(&libucp, c"ucp_config_read")?;
        let modify: Modify = symbol(&libucp, c"ucp_config_modify")?;
        let release: Release = symbol(&libucp, c"ucp_config_release")?;
        let mut milder = settings;
        if settings.is_null() && read(null(), null(), &mut milder) != UCS_OK {
            return Some(status);
        }
        modify(milder, c"RCACHE_ENABLE".as_ptr(), c"try".as_ptr());
        let status = real(major, minor, parameters, milder, context);
        if settings.is_null() {
            release(milder);
        }
        if status == UCS_OK {
            voice::say(&Notice::Overriding("UCX_RCACHE_ENABLE=y"));
        }
        Some(status)
    };
    attempt().unwrap_or(UCS_ERR_UNSUPPORTED)
}
