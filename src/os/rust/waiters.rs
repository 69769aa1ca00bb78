// SPDX-License-Identifier: GPL-2.0

//! Those who wait on a file: in `read`, in `poll`, or for `SIGIO`.

use core::ptr;

use kernel::{
    bindings, error::code::ERESTARTSYS, ffi::c_int, fs::File, sync::poll::PollTable, types::Opaque,
};

use super::{
    compat::{new_wait_queue, WaitQueue},
    memory::Arc,
    sync::SpinLockGuard,
};
use crate::os::error::Result;

/// # Invariants
///
/// `signalled` is null or heads a list that only `fasync_helper` changes, of files that are open.
struct Lists {
    sleeping: WaitQueue,
    signalled: Opaque<*mut bindings::fasync_struct>,
}

// SAFETY: The wait queue is `Send`, and the list is not tied to a thread.
unsafe impl Send for Lists {}
// SAFETY: The wait queue is `Sync`, and `fasync_helper` and `kill_fasync` do their own locking.
unsafe impl Sync for Lists {}

/// Only the back end makes these, one for each file.
pub(crate) struct Waiters(Arc<Lists>);

impl Waiters {
    /// Returns two handles on the same waiters.
    pub(super) fn pair() -> Result<(Self, Self)> {
        // INVARIANT: The list is empty.
        let lists = Arc::new(Lists {
            sleeping: new_wait_queue()?,
            signalled: Opaque::new(ptr::null_mut()),
        })?;
        Ok((Self(lists.clone()), Self(lists)))
    }

    /// Sleeps, without the lock, until woken. Fails with `ERESTARTSYS` if a signal is pending.
    pub(crate) fn wait<T>(&self, guard: &mut SpinLockGuard<'_, T>) -> Result {
        match self.0.sleeping.wait_interruptible(guard) {
            true => Err(ERESTARTSYS.into()),
            false => Ok(()),
        }
    }

    /// Tells everyone to look again. Does not sleep.
    pub(crate) fn wake(&self, hung_up: bool) {
        self.0.sleeping.notify_all();
        let reason = match hung_up {
            true => bindings::POLL_HUP,
            false => bindings::POLL_IN,
        };
        let list = self.0.signalled.get();
        // SAFETY: By the invariant this is a fasync list of live files.
        unsafe { bindings::kill_fasync(list, bindings::SIGIO as c_int, reason as c_int) };
    }

    pub(super) fn poll_wait(&self, file: &File, table: PollTable<'_>) {
        table.register_wait(file, &self.0.sleeping);
    }

    /// # Safety
    ///
    /// The arguments are those of the `fasync` operation of `file`, and every call of that
    /// operation comes to these same waiters. The VFS then takes the file off before freeing it.
    pub(super) unsafe fn set_async(&self, fd: c_int, file: &File, on: c_int) -> c_int {
        // SAFETY: The file is live, and by the invariant the pointer heads a fasync list.
        // INVARIANT: By our caller's promise the file leaves the list while it is still open.
        unsafe { bindings::fasync_helper(fd, file.as_ptr(), on, self.0.signalled.get()) }
    }
}
