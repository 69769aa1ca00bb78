// SPDX-License-Identifier: GPL-2.0

//! Those who wait on a file: in `read`, in `poll`, or for `SIGIO`.
//!
//! `PollCondVar` would do, but in Linux 7.2 dropping one waits for an RCU grace period. A queue
//! that outlives its file needs none, and a process may close thousands of files as it dies.
//!
//! C headers: `include/linux/wait.h`, `include/linux/poll.h`

use core::ptr::null_mut;

use kernel::{
    bindings, current,
    error::code::ERESTARTSYS,
    ffi::c_int,
    fs::File,
    static_lock_class,
    str::CStrExt,
    task::{TASK_INTERRUPTIBLE, TASK_NORMAL},
    types::Opaque,
};

use super::{compat::full_fence, memory::Arc, sync::SpinLockGuard};
use crate::os::{error::Result, interface::Payer};

/// # Invariants
///
/// - `sleeping` is initialised, and never moves.
/// - `signalled` is null or heads a list that only `fasync_helper` changes, of files that are open.
struct Lists {
    sleeping: Opaque<bindings::wait_queue_head>,
    signalled: Opaque<*mut bindings::fasync_struct>,
}

// SAFETY: Neither list is tied to a thread.
unsafe impl Send for Lists {}
// SAFETY: The C functions for both lists do their own locking.
unsafe impl Sync for Lists {}

/// Only the back end makes these, one for each file. Clones are handles on the same waiters.
#[derive(Clone)]
pub(crate) struct Waiters(Arc<Lists>);

impl Waiters {
    pub(super) fn new() -> Result<Self> {
        let lists = Lists {
            sleeping: Opaque::uninit(),
            signalled: Opaque::new(null_mut()),
        };
        let lists = Arc::new(lists, Payer::Kernel)?;
        let (name, key) = (c"Waiters".as_char_ptr(), static_lock_class!().as_ptr());
        // SAFETY: Nobody else can see the queue yet, and the name and the key are static.
        unsafe { bindings::__init_waitqueue_head(lists.sleeping.get(), name, key) };
        // INVARIANT: Just initialised, and an `Arc` never moves its value.
        Ok(Self(lists))
    }

    /// Unlocks, and sleeps until woken. Fails with `ERESTARTSYS` if a signal is pending.
    pub(crate) fn wait<T>(&self, guard: SpinLockGuard<'_, T>) -> Result {
        let (queue, entry) = (self.0.sleeping.get(), Opaque::uninit());
        // SAFETY: By the invariants the queue is valid. The entry stays in place, and `finish_wait`
        // takes it off the queue before it goes out of scope.
        unsafe {
            bindings::init_wait(entry.get());
            bindings::prepare_to_wait_exclusive(queue, entry.get(), TASK_INTERRUPTIBLE);
            drop(guard);
            bindings::schedule();
            bindings::finish_wait(queue, entry.get());
        }
        match current!().signal_pending() {
            true => Err(ERESTARTSYS.into()),
            false => Ok(()),
        }
    }

    /// Wakes one thread in [`Self::wait`], and all that poll. Does not sleep.
    pub(crate) fn wake_reader(&self) {
        // SAFETY: By the invariants the queue is valid.
        unsafe { bindings::__wake_up(self.0.sleeping.get(), TASK_NORMAL, 1, null_mut()) };
    }

    /// As [`Self::wake_reader`], and sends `SIGIO` too.
    pub(crate) fn wake(&self, hung_up: bool) {
        self.wake_reader();
        let reason = match hung_up {
            true => bindings::POLL_HUP,
            false => bindings::POLL_IN,
        };
        let list = self.0.signalled.get();
        // SAFETY: By the invariants this is a fasync list of live files.
        unsafe { bindings::kill_fasync(list, bindings::SIGIO as c_int, reason as c_int) };
    }

    /// As C's inline `poll_wait()`.
    ///
    /// # Safety
    ///
    /// The arguments are those of the `poll` operation of `file`, which keeps these waiters until
    /// it is released. A poller holds the file, or like epoll is removed before that.
    pub(super) unsafe fn poll_wait(&self, file: &File, table: *mut bindings::poll_table) {
        // SAFETY: The caller vouches that the table is null or valid.
        if let Some(enqueue) = unsafe { table.as_ref() }.and_then(|table| table._qproc) {
            // SAFETY: The queue is valid, and by our caller's promise outlives the new entry.
            unsafe { enqueue(file.as_ptr(), self.0.sleeping.get(), table) };
            full_fence();
        }
    }

    /// # Safety
    ///
    /// The arguments are those of the `fasync` operation of `file`, and every call of that
    /// operation comes to these same waiters. The VFS then takes the file off before freeing it.
    pub(super) unsafe fn set_async(&self, fd: c_int, file: &File, on: c_int) -> c_int {
        // SAFETY: The file is live, and by the invariants the pointer heads a fasync list.
        // INVARIANT: By our caller's promise the file leaves the list while it is still open.
        unsafe { bindings::fasync_helper(fd, file.as_ptr(), on, self.0.signalled.get()) }
    }
}
