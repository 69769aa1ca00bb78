// SPDX-License-Identifier: GPL-2.0

//! Tells userspace when the pages behind its address ranges are replaced.
//!
//! Data flows one way: [`ioctl`] and [`batch`] add watches to a file's [`queue`], the address
//! space's notifier records hits there through [`monitor`], and events leave by [`read`] or by the
//! ring that [`mapping`] exposes. [`protocol`] holds the rules shared with userspace, free of
//! kernel types. [`os`] wraps the C facilities, and holds all the `unsafe` code.
//!
//! # Lock order
//!
//! 1. `Users::accounts` and `Tables::free_slots`: mutexes, never held together. Both are held
//!    across allocations, which may enter reclaim. Neither is held across a user copy.
//! 2. The memory manager's locks, under which the notifier and the `mmap` hooks run.
//! 3. `Monitor::queue`: a spinlock. Under it there is no allocation, user copy or sleeping
//!    destructor, because each of those can call the notifier.

#![deny(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used)]

#[path = "src/batch.rs"]
mod batch;
#[path = "src/file.rs"]
mod file;
#[path = "src/ioctl.rs"]
mod ioctl;
#[path = "src/limits.rs"]
mod limits;
#[path = "src/mapping.rs"]
mod mapping;
#[path = "src/monitor.rs"]
mod monitor;
#[allow(unsafe_code)]
#[path = "src/os/mod.rs"]
mod os;
#[path = "src/protocol/mod.rs"]
mod protocol;
#[path = "src/queue.rs"]
mod queue;
#[path = "src/read.rs"]
mod read;
#[path = "src/tables.rs"]
mod tables;
#[path = "src/uapi.rs"]
mod uapi;
#[path = "src/watch.rs"]
mod watch;

use kernel::prelude::*;

use crate::{
    file::OpenFile,
    limits::{Limits, Users},
    os::{compat::parameter, device::Registration},
};

module! {
    type: Ummunotify,
    name: "ummunotify",
    authors: ["The ummunotify maintainers"],
    description: "Userspace MMU notifications",
    license: "GPL",
    params: {
        max_user_watches: u64 {
            default: 0,
            description: "Watches for each user (default: what fits in an eighth of RAM)",
        },
        max_user_files: u64 {
            default: 0,
            description: "Open files for each user (default: 4096)",
        },
        max_user_pages: u64 {
            default: 0,
            description: "Ring and status pages for each user (default: a sixteenth of RAM)",
        },
    },
}

struct Ummunotify {
    _device: Registration<OpenFile>,
}

impl kernel::Module for Ummunotify {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let limits = Limits {
            watches: parameter(&module_parameters::max_user_watches),
            files: parameter(&module_parameters::max_user_files),
            pages: parameter(&module_parameters::max_user_pages),
        };
        let users = Users::new(limits.or_defaults())?;
        Ok(Self {
            _device: Registration::new(c"ummunotify", 0o666, users)?,
        })
    }
}
