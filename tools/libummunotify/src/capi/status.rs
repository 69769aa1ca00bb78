// SPDX-License-Identifier: BSD-2-Clause

//! What the library tells C of itself: its errors and its version.

use std::{
    cell::UnsafeCell,
    ffi::{c_char, c_int},
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::error::{Error, Result};

thread_local! {
    // A plain array has no destructor, which would keep `dlclose` from unloading the library.
    static MESSAGE: UnsafeCell<[u8; 256]> = const { UnsafeCell::new([0; 256]) };
}

/// Describes this thread's latest failure, in a sentence that names the cause. The text lasts until
/// its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn ummunotify_last_error() -> *const c_char {
    MESSAGE.with(|message| message.get().cast_const().cast())
}

/// The version of the library that is loaded, such as "1.2.3". The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn ummunotify_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs the body of a C function, and returns 0 or its errno.
#[inline]
pub(super) fn guarded(body: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => fail_with(error),
        Err(_) => fail(libc::EIO, &"libummunotify has a bug; see standard error"),
    }
}

#[cold]
#[inline(never)]
fn fail_with(error: Error) -> c_int {
    fail(error.errno(), &error)
}

#[cold]
fn fail(errno: c_int, why: &dyn std::fmt::Display) -> c_int {
    let mut text = [0; 256];
    let _ = write!(&mut text[..255], "{why}");
    // SAFETY: Only this thread has the buffer, and Rust holds no reference to it.
    MESSAGE.with(|message| unsafe { *message.get() = text });
    errno
}

#[inline]
pub(super) fn given<T>(pointer: Option<T>) -> Result<T> {
    match pointer {
        Some(pointer) => Ok(pointer),
        None => Err(Error::Invalid("a required argument is null")),
    }
}
