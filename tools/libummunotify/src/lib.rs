// SPDX-License-Identifier: BSD-2-Clause

//! A memory monitor and a registration cache that is never stale, on `/dev/ummunotify`.
//!
//! - [`Cache`] keeps registrations by address, over any [`Backend`]. `verbs::Verbs` is the one
//!   for libibverbs.
//! - [`Monitor`] is for runtimes that keep a cache of their own.
//!
//! Nothing here patches code or runs inside `munmap`, and no thread starts unless you ask.

#![warn(missing_debug_implementations)]

mod cache;
#[cfg(feature = "capi")]
mod capi;
mod error;
mod fork;
mod mapping;
mod monitor;
mod sync;
// A link to the module's file. Packaging and vendoring copy what it points to.
#[rustfmt::skip]
mod uapi;
#[cfg(feature = "verbs")]
pub mod verbs;

pub use cache::{Access, Backend, Cache, Handle, Invalidations, Options, OwnedHandle, Statistics};
pub use error::{Error, Result};
pub use monitor::{
    Causes, Counts, Event, Gate, Limits, Listener, Monitor, Repeat, SealPolicy, Verdict, Watch,
};
