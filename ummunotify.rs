// SPDX-License-Identifier: GPL-2.0

//! Tells userspace when the pages behind its address ranges are replaced.
//!
//! Imports point one way. [`file`] has the system calls, and [`engine`] the watches and their
//! events. [`os`] wraps the kernel, and holds all the `unsafe` code. [`protocol`] has the rules
//! that are shared with userspace.
//!
//! Data flows one way too: from an ioctl to the watches, from the notifier to the queue, and from
//! the queue to `read()` or the mapped ring.
//!
//! # Lock order
//!
//! 1. `StatusTable::free_slots`: a mutex. It is held across allocations, which may enter reclaim,
//!    but not across a user copy.
//! 2. The memory manager's locks, under which the notifier and the `mmap` hooks run.
//! 3. The spinlocks: `Monitor::watches`, and those of the `Device`'s registries. No two are held
//!    together. Under them there is no allocation, user copy, lookup of pages or sleeping
//!    destructor, because each of those can call the notifier.
//! 4. The locks of a file's wait queue and fasync list.

#![cfg_attr(portable, no_std)]
#![deny(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

#[path = "src/engine/mod.rs"]
mod engine;
#[path = "src/file/mod.rs"]
mod file;
#[allow(unsafe_code)]
#[path = "src/os/mod.rs"]
mod os;
#[path = "src/protocol/mod.rs"]
mod protocol;
#[path = "src/uapi.rs"]
mod uapi;

#[cfg(not(portable))]
use kernel::prelude::{module, ThisModule};

use crate::{
    engine::device::Device,
    file::OpenFile,
    os::{error::Result, Registration},
};

struct Ummunotify {
    _device: Registration<OpenFile>,
}

impl Ummunotify {
    fn load() -> Result<Self> {
        Ok(Self {
            _device: Registration::new(c"ummunotify", 0o666, Device::new()?)?,
        })
    }
}

#[cfg(not(portable))]
module! {
    type: Ummunotify,
    name: "ummunotify",
    authors: ["The ummunotify maintainers"],
    description: "Userspace MMU notifications",
    license: "GPL",
}

#[cfg(not(portable))]
impl kernel::Module for Ummunotify {
    fn init(_module: &'static ThisModule) -> kernel::error::Result<Self> {
        Ok(Self::load()?)
    }
}

#[cfg(portable)]
os::entry_points!(
    Ummunotify,
    OpenFile,
    os::notifier::Counted<engine::monitor::Monitor>
);
