// SPDX-License-Identifier: BSD-2-Clause

//! A memory monitor and a registration cache that is never stale, on `/dev/ummunotify`.
//!
//! - [`Cache`] keeps registrations by address, over any [`Backend`]. `verbs::Verbs` is the one
//!   for libibverbs.
//! - [`Monitor`] is for runtimes that keep a cache of their own.
//!
//! Nothing here patches code or runs inside `munmap`, and no thread starts unless you ask.

mod cache;
#[cfg(feature = "capi")]
mod capi;
mod error;
mod fork;
mod mapping;
mod monitor;
#[rustfmt::skip]
#[path = "../../../src/uapi.rs"]
mod uapi;
#[cfg(feature = "verbs")]
pub mod verbs;

pub use cache::{Access, Backend, Cache, Handle, Invalidations, Options, Statistics};
pub use error::{Error, Result};
pub use monitor::{Causes, Event, Limits, Listener, Monitor, Repeat, Watch};

/// Locks a mutex. No critical section here leaves its data half changed if it unwinds.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
