// SPDX-License-Identifier: BSD-2-Clause

//! The C interface. `make bindings` turns it, with its comments, into `include/ummunotify.h`.
//!
//! Every function asks the same of its pointers: each is null, which is an error, or is valid for
//! what its name says.

// Some constants are used only by C.
#![allow(dead_code, non_camel_case_types, clippy::missing_safety_doc)]

mod cache;
mod monitor;

use std::{
    cell::UnsafeCell,
    ffi::{c_char, c_int},
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{Error, Result};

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

/// Runs the body of a C function, and returns 0 or its errno.
#[inline]
fn guarded(body: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => fail(error.errno(), &error),
        Err(_) => fail(libc::EIO, &"libummunotify has a bug; see standard error"),
    }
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
fn given<T>(pointer: Option<T>) -> Result<T> {
    match pointer {
        Some(pointer) => Ok(pointer),
        None => Err(Error::Invalid("a required argument is null")),
    }
}
