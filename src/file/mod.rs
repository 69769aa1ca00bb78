// SPDX-License-Identifier: GPL-2.0

//! The system calls: who may make them, and where each goes.

mod batch;
mod fdinfo;
mod ioctl;
mod mapping;
mod range;
mod read;

use core::ffi::CStr;

use crate::{
    engine::{device::Device, watcher::Watcher},
    os::{
        current_address_space,
        error::{Result, ENOTTY, EPERM},
        interface::{
            Destination, MapRequest, MapRights, MappingLock, Opener, Operations, Pager, Readiness,
            SharedPage,
        },
        Arc, Waiters, Word32,
    },
    protocol::words::Word,
    uapi,
};

pub(crate) struct OpenFile {
    watcher: Watcher,
    read_write: bool,
    /// Once this is not zero, it is too late to exchange features.
    used: Word32,
}

impl OpenFile {
    #[inline]
    fn caller_is_owner(&self) -> bool {
        current_address_space() == Some(self.watcher.space())
    }
}

impl Operations for OpenFile {
    type Device = Arc<Device>;
    type Waiters = Waiters;

    fn open(device: &Arc<Device>, opener: Opener, waiters: Waiters) -> Result<Self> {
        Ok(Self {
            watcher: Watcher::new(device, opener, waiters)?,
            read_write: opener.read_write,
            used: Word32::new(0),
        })
    }

    fn ioctl(&self, command: u32, argument: usize) -> Result {
        if !self.caller_is_owner() {
            return Err(EPERM);
        }
        let watcher = &self.watcher;
        match command {
            // Asking is not use.
            uapi::UMMUNOTIFY_QUERY => return ioctl::query(argument),
            uapi::UMMUNOTIFY_COUNTS => return ioctl::counts(argument),
            uapi::UMMUNOTIFY_EXCHANGE_FEATURES => {
                ioctl::exchange_features(self.used.load() != 0, argument)
            }
            uapi::UMMUNOTIFY_REGISTER_REGION => ioctl::register_region(watcher, argument),
            uapi::UMMUNOTIFY_UNREGISTER_REGION => ioctl::unregister_region(watcher, argument),
            uapi::UMMUNOTIFY_SETUP => ioctl::setup(watcher, self.read_write, argument),
            uapi::UMMUNOTIFY_WATCH => batch::watch(watcher, argument),
            uapi::UMMUNOTIFY_UNWATCH => batch::unwatch(watcher, argument),
            uapi::UMMUNOTIFY_REWATCH => ioctl::rewatch(watcher, argument),
            uapi::UMMUNOTIFY_SEAL => ioctl::seal(watcher, argument),
            uapi::UMMUNOTIFY_RECHECK => ioctl::recheck(watcher, argument),
            uapi::UMMUNOTIFY_COMPARE => ioctl::compare(watcher, argument),
            _ => Err(ENOTTY),
        }?;
        self.used.store(1);
        Ok(())
    }

    fn read(&self, buffer: &mut impl Destination, may_wait: bool) -> Result<usize> {
        if buffer.room() < read::EVENT_SIZE {
            return Ok(0);
        }
        if !self.caller_is_owner() {
            return read::lone_last(&self.watcher, buffer);
        }
        self.used.store(1);
        read::events(&self.watcher, buffer, may_wait)
    }

    fn poll(&self) -> Readiness {
        self.watcher.readiness()
    }

    fn describe(&self, line: impl FnMut(&CStr, u64)) {
        fdinfo::describe(&self.watcher.statistics(), line);
    }
}

impl Pager for OpenFile {
    fn mmap(&self, request: MapRequest, lock: &MappingLock) -> Result<MapRights> {
        if lock.space() != self.watcher.space() {
            return Err(EPERM);
        }
        let rights = mapping::rights(&self.watcher, request)?;
        self.watcher.attach(Some(lock))?;
        Ok(rights)
    }

    fn mapped(&self, offset: usize) {
        if mapping::is_consumer_page(offset) {
            self.watcher.consumer_mapped();
        }
    }

    fn unmapped(&self, offset: usize) {
        if mapping::is_consumer_page(offset) {
            self.watcher.consumer_unmapped();
        }
    }

    fn page(&self, offset: usize) -> Option<SharedPage<'_>> {
        mapping::page(&self.watcher, offset)
    }
}
