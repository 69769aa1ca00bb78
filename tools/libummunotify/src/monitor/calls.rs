// SPDX-License-Identifier: BSD-2-Clause

//! The system calls on a descriptor of the device.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    sync::atomic::AtomicU64,
};

use rustix::io::Errno;

use crate::{
    error::{Error, Result},
    uapi::*,
};

/// Has the kernel load the word, which gives an error where a load of ours would give `SIGBUS`.
pub(super) fn is_readable(word: &AtomicU64) -> bool {
    let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    let no_time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: The call only reads the word and the time.
    let status = unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wait, u32::MAX, &no_time) };
    status == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Reads some events of the backlog. None are left if it returns none, or ends with a LAST.
pub(super) fn read<'a>(
    fd: BorrowedFd,
    events: &'a mut [ummunotify_event],
) -> Result<&'a [ummunotify_event]> {
    // SAFETY: The slice is of integers with no padding, so it is bytes, and any bytes will do.
    let bytes = unsafe {
        std::slice::from_raw_parts_mut(events.as_mut_ptr().cast::<u8>(), size_of_val(events))
    };
    match rustix::io::read(fd, bytes) {
        Ok(size) => Ok(&events[..size / size_of::<ummunotify_event>()]),
        Err(Errno::AGAIN) => Ok(&[]),
        Err(errno) => Err(Error::system("read events")(errno)),
    }
}

pub(super) fn remove(fd: BorrowedFd, cookies: &mut [u64]) {
    // It fails only on another file, which has nothing of ours.
    // SAFETY: These are the entries that the command takes.
    let _ = unsafe { batch(fd, UMMUNOTIFY_UNWATCH, cookies, "remove a watch") };
}

/// Returns how many entries took effect, and why the next did not.
///
/// # Safety
///
/// `fd` is of the device, and `command` takes a batch of `T`.
pub(super) unsafe fn batch<T>(
    fd: BorrowedFd,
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
    let result = unsafe { ioctl(fd, command, &mut batch, action) };
    (batch.done as usize, result)
}

/// # Safety
///
/// If `fd` knows `command`, that takes a `T`, and any pointer in `argument` is valid for it.
#[inline]
pub(super) unsafe fn ioctl<T>(
    fd: BorrowedFd,
    command: u32,
    argument: &mut T,
    action: &'static str,
) -> Result<()> {
    // SAFETY: The caller vouches for the argument.
    if unsafe { libc::ioctl(fd.as_raw_fd(), command as libc::Ioctl, &raw mut *argument) } == 0 {
        return Ok(());
    }
    Err(last_error(action))
}

#[cold]
fn last_error(action: &'static str) -> Error {
    let source = io::Error::last_os_error();
    match source.raw_os_error() {
        Some(libc::ENOSPC) => Error::Limit,
        Some(libc::EPERM) => Error::Forked,
        _ => Error::System { action, source },
    }
}
