// SPDX-License-Identifier: BSD-2-Clause

//! Lets a program that was built with `-fsanitize=address` start.

use std::ffi::c_char;

/// AddressSanitizer refuses to run behind a preloaded library, which might replace functions that
/// it intercepts. This one replaces none of them. `ASAN_OPTIONS` is still read after this.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
