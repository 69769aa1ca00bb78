// SPDX-License-Identifier: BSD-2-Clause

//! What the stand-ins for MPI's windows, in `exports.c`, do around the real calls.

use std::ffi::{CStr, c_char};

use crate::{
    ledger::{self, gate},
    loader,
    policy::held,
};

/// Returns 0 if the caller has no such function.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_mpi_function(
    name: *const c_char,
    caller: usize,
    makes_a_window: bool,
) -> usize {
    if makes_a_window {
        loader::forget_unloaded();
    }
    // SAFETY: Our caller passes a string literal.
    loader::find(unsafe { CStr::from_ptr(name) }, caller).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn ummunotify_before_attaching() -> u64 {
    if ledger::exists() {
        ledger::listen();
    }
    ledger::now()
}

/// The size is 0 if the call failed.
#[unsafe(no_mangle)]
extern "C" fn ummunotify_after_attaching(since: u64, window: u32, start: usize, size: usize) {
    if !ledger::exists() {
        return;
    }
    if size != 0 {
        ledger::with(|ledger| ledger.hold_window(window, start..start.saturating_add(size), since));
    }
    ledger::stop_listening();
}

#[unsafe(no_mangle)]
extern "C" fn ummunotify_before_detaching(window: u32, first: usize, last: usize) {
    if ledger::exists() {
        held::reviewing(|ledger| ledger.release_window(window, first..=last));
    }
}

#[unsafe(no_mangle)]
extern "C" fn ummunotify_before_synchronising(window: u32) {
    if ledger::exists() && !gate::is_open_for_windows() {
        held::reviewing(|ledger| ledger.review_window(window));
    }
}
