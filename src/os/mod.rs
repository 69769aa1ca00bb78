// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the kernel, and all of the module's `unsafe` code.
//!
//! There are two back ends, which export the same names. `rust` is built on the `kernel` crate.
//! `portable` is for kernels without one: it is compiled ahead of time, and reaches the kernel
//! through C glue that each node compiles. Both call the rest of the module only through the traits
//! in `interface`. The other files here are written once, on top of either.

pub(crate) mod admin;
#[cfg(not(portable))]
#[path = "rust/mod.rs"]
mod backend;
#[cfg(portable)]
#[path = "portable/mod.rs"]
mod backend;
pub(crate) mod error;
pub(crate) mod index;
pub(crate) mod interface;
mod intervals;
pub(crate) mod map;
pub(crate) mod notifier;
pub(crate) mod shared;
pub(crate) mod user;

pub(crate) use backend::{
    await_callbacks, current_address_space, fatal_signal_pending, identify_pages, lock_class,
    protection_replaces_pages, total_ram_pages, untagged, yield_cpu, AddressSpace, Arc, Array,
    LockClass, Mutex, Native, Registration, SetOnce, SpinLock, SpinLockGuard, Waiters, Word32,
    Word64, PAGE_SIZE,
};
#[cfg(portable)]
pub(crate) use backend::{entry, entry_points, LockKey};
