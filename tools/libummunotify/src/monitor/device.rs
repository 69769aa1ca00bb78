// SPDX-License-Identifier: BSD-2-Clause

//! One open file of the device: its system calls and its mappings.

use std::{
    io,
    mem::ManuallyDrop,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    mm::ProtFlags,
};

use crate::{Error, Result, fork::ForkGuard, mapping::Mapping, uapi::*};

const RING_SLOTS: u32 = 1024;

pub(super) struct Mappings {
    pub(super) counter: Mapping,
    pub(super) ring: Mapping,
    pub(super) consumer: Mapping,
    pub(super) status: Mapping,
}

pub(super) struct Device {
    fd: OwnedFd,
    guard: ForkGuard,
    pub(super) layout: ummunotify_setup,
    mappings: ManuallyDrop<Mappings>,
}

impl Device {
    pub(super) fn open() -> Result<Self> {
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let fd = rustix::fs::open("/dev/ummunotify", flags, Mode::empty())
            .map_err(|errno| Error::Open(errno.into()))?;
        let guard = ForkGuard::new()?;
        let mut layout = ummunotify_setup {
            size: size_of::<ummunotify_setup>() as u32,
            ring_slots: RING_SLOTS,
            ..Default::default()
        };
        // SAFETY: This is the argument that the command takes.
        unsafe { ioctl(fd.as_fd(), UMMUNOTIFY_SETUP, &mut layout, "set up the ring") }?;

        let map = |offset, size, rights| Mapping::of_device(fd.as_fd(), offset, size, rights);
        let writable = ProtFlags::READ | ProtFlags::WRITE;
        let mappings = ManuallyDrop::new(Mappings {
            counter: map(0, size_of::<u64>() as u64, ProtFlags::READ)?,
            ring: map(layout.ring_offset, layout.ring_size, ProtFlags::READ)?,
            consumer: map(layout.consumer_offset, layout.consumer_size, writable)?,
            status: map(layout.status_offset, layout.status_size, ProtFlags::READ)?,
        });
        Ok(Self {
            fd,
            guard,
            layout,
            mappings,
        })
    }

    /// A fork child has none: those addresses are unmapped there, or in other use.
    #[inline]
    pub(super) fn mappings(&self) -> Option<&Mappings> {
        (!self.guard.in_child()).then_some(&self.mappings)
    }

    pub(super) fn query(&self) -> Result<ummunotify_query> {
        let mut query = ummunotify_query {
            size: size_of::<ummunotify_query>() as u32,
            ..Default::default()
        };
        // SAFETY: This is the argument that the command takes.
        unsafe {
            ioctl(
                self.as_fd(),
                UMMUNOTIFY_QUERY,
                &mut query,
                "query the module",
            )
        }?;
        Ok(query)
    }

    /// Returns how many entries took effect, and why the next did not.
    pub(super) fn watch(&self, entries: &mut [ummunotify_watch]) -> (usize, Result<()>) {
        // SAFETY: These are the entries that the command takes.
        unsafe { self.batch(UMMUNOTIFY_WATCH, entries, "add a watch") }
    }

    pub(super) fn unwatch(&self, cookies: &mut [u64]) {
        // It fails only in a fork child, which has nothing to remove.
        // SAFETY: These are the entries that the command takes.
        let _ = unsafe { self.batch(UMMUNOTIFY_UNWATCH, cookies, "remove a watch") };
    }

    /// # Safety
    ///
    /// `command` takes a batch of `T`.
    unsafe fn batch<T>(
        &self,
        command: u32,
        entries: &mut [T],
        action: &'static str,
    ) -> (usize, Result<()>) {
        let mut batch = ummunotify_batch {
            size: size_of::<ummunotify_batch>() as u32,
            entries: entries.as_mut_ptr() as u64,
            entry_size: size_of::<T>() as u32,
            count: entries.len().try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        // SAFETY: The caller vouches for the command, and the batch describes `entries`.
        let result = unsafe { ioctl(self.as_fd(), command, &mut batch, action) };
        (batch.done as usize, result)
    }

    /// Reads some events of the backlog. None are left if it returns none, or ends with a LAST.
    pub(super) fn read<'a>(
        &self,
        events: &'a mut [ummunotify_event],
    ) -> Result<&'a [ummunotify_event]> {
        // SAFETY: The structure is integers with no padding, so any bytes are a value of it.
        let (_, bytes, _) = unsafe { events.align_to_mut::<u8>() };
        match rustix::io::read(self, bytes) {
            Ok(size) => Ok(&events[..size / size_of::<ummunotify_event>()]),
            Err(Errno::AGAIN) => Ok(&[]),
            Err(errno) => Err(Error::system("read events")(errno)),
        }
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.guard.in_child() {
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.mappings) };
        }
    }
}

/// # Safety
///
/// `command` takes a `T`, and any pointer in `argument` is valid for that command.
unsafe fn ioctl<T>(
    fd: BorrowedFd,
    command: u32,
    argument: &mut T,
    action: &'static str,
) -> Result<()> {
    // SAFETY: The caller vouches for the argument.
    if unsafe { libc::ioctl(fd.as_raw_fd(), command as libc::Ioctl, &raw mut *argument) } == 0 {
        return Ok(());
    }
    let source = io::Error::last_os_error();
    Err(match source.raw_os_error() {
        Some(libc::ENOSPC) => Error::Limit,
        Some(libc::EPERM) => Error::Forked,
        _ => Error::System { action, source },
    })
}
