// SPDX-License-Identifier: GPL-2.0

//! The back end for kernels that have `CONFIG_RUST`.

mod compat;
mod device;
mod memory;
mod notifier;
mod pages;
mod sync;
mod task;
mod vma;
mod waiters;

pub(crate) use kernel::{page::PAGE_SIZE, sync::SetOnce, task::might_sleep as yield_cpu};

pub(crate) use self::{
    device::Registration,
    memory::{Arc, Array},
    notifier::{await_callbacks, protection_replaces_pages},
    pages::identify_pages,
    sync::{lock_class, LockClass, Mutex, Native, SpinLock, SpinLockGuard, Word32, Word64},
    task::{current_address_space, fatal_signal_pending, total_ram_pages, untagged, AddressSpace},
    waiters::Waiters,
};
pub(super) use self::{
    memory::{boxed, copy_from_user, copy_to_user, Boxed, ZeroedPages},
    notifier::Notifier,
};
use crate::os::error::Error;
pub(super) use crate::os::interface::Listener as Attachable;

/// The kernel's red-black and interval trees.
pub(super) mod tree {
    pub(crate) use kernel::bindings::{
        interval_tree_insert, interval_tree_iter_next, interval_tree_node, interval_tree_remove,
        rb_erase, rb_insert_color, rb_link_node, rb_node, rb_root, rb_root_cached,
    };
}

impl From<kernel::error::Error> for Error {
    fn from(error: kernel::error::Error) -> Self {
        Self::new(error.to_errno())
    }
}

impl From<kernel::alloc::AllocError> for Error {
    fn from(error: kernel::alloc::AllocError) -> Self {
        kernel::error::Error::from(error).into()
    }
}

impl From<Error> for kernel::error::Error {
    fn from(error: Error) -> Self {
        Self::from_errno(error.errno())
    }
}
