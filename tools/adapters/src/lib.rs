// SPDX-License-Identifier: BSD-2-Clause

//! The library that `ummunotify run` preloads.
//!
//! Each adapter stands in for a few functions of one stack, so that a range is watched before it is
//! pinned, and its status word is checked on every lookup. Events serve only to unpin sooner. Until
//! a process calls one of those functions, nothing here opens a file or starts a thread.
//!
//! A panic in an `extern "C"` function aborts, and so never unwinds into a stack.

mod adapter;
mod audit;
mod libfabric;
mod open_mpi;
mod report;
mod symbols;
mod ucx;
mod verbs;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
