// SPDX-License-Identifier: GPL-2.0

//! The back end for kernels without `CONFIG_RUST`.
//!
//! It is compiled ahead of time, with `core` alone, and one build serves every kernel of an
//! architecture and page size. So it knows no layout that a kernel's configuration can change, and
//! makes no indirect call: the C in `glue` allocates the locks and owns every table of functions.

mod device;
pub(crate) mod entry;
mod memory;
mod notifier;
mod once;
mod sync;
mod sys;
mod task;
pub(super) mod tree;
mod waiters;

pub(crate) use self::{
    device::Registration,
    entry::entry_points,
    memory::{Arc, Array, PAGE_SIZE},
    notifier::{await_callbacks, protection_replaces_pages},
    once::SetOnce,
    sync::{
        lock_class, LockClass, LockKey, Mutex, Native, SpinLock, SpinLockGuard, Word32, Word64,
    },
    task::{
        current_address_space, fatal_signal_pending, identify_pages, total_ram_pages, untagged,
        yield_cpu, AddressSpace,
    },
    waiters::Waiters,
};
pub(super) use self::{
    memory::{boxed, copy_from_user, copy_to_user, Boxed, ZeroedPages},
    notifier::{ExportedListener as Attachable, Notifier},
};
