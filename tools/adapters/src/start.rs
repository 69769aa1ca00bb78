// SPDX-License-Identifier: BSD-2-Clause

//! What is done as a process starts, which is nothing unless it is a launcher.

use std::ffi::{CStr, c_char};

use ummunotify_job::agent;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

/// This is a constructor.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_at_start() {
    // SAFETY: glibc keeps a C string there. This library is preloaded, so `main` has not begun, and
    // a launcher starts its threads only after that.
    unsafe { agent::appoint(CStr::from_ptr(program_invocation_short_name).to_bytes()) };
}
