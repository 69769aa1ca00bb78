// SPDX-License-Identifier: BSD-2-Clause

//! What a guest in another program's process needs: its own memory, locks and voice.

pub(crate) mod heap;
pub(crate) mod lock;
pub(crate) mod memory;
pub(crate) mod table;
pub(crate) mod voice;

use std::{
    ffi::c_int,
    sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed},
};

use ummunotify_job::{origin::rank, settings::Switch};

use crate::loader::symbols;

/// The process that used a stack first.
static FIRST_USER: AtomicU32 = AtomicU32::new(0);

symbols! { unsafe {
    MPI_INITIALIZED: unsafe extern "C" fn(*mut c_int) -> c_int = c"MPI_Initialized";
}}

pub(crate) fn note_use() {
    if FIRST_USER.load(Relaxed) == 0 {
        FIRST_USER.store(std::process::id(), Relaxed);
    }
}

/// Whether this is a fork child of a process that used a stack.
pub(crate) fn is_a_users_child() -> bool {
    let first = FIRST_USER.load(Relaxed);
    first != 0 && first != std::process::id()
}

pub(crate) fn is_audited() -> bool {
    /// 0 until the variable is read, and then one more than the answer.
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    if ANSWER.load(Relaxed) == 0 {
        ANSWER.store(1 + u8::from(Switch::Audit.is_on()), Relaxed);
    }
    ANSWER.load(Relaxed) == 2
}

/// Whether a stack that cannot be served is to be left as it would be alone.
pub(crate) fn falls_back_to_hooks() -> bool {
    Switch::Hooks.is_on()
}

/// Whether this is a rank, and `MPI_Init` has returned.
pub(crate) fn is_running_mpi() -> bool {
    let mut initialized = 0;
    if let Some(ask) = rank().and_then(|_| MPI_INITIALIZED.first()) {
        // SAFETY: MPI allows this call at any time, from any thread.
        unsafe { ask(&mut initialized) };
    }
    initialized != 0
}

/// Never 0.
#[inline]
pub(crate) fn this_thread() -> usize {
    // SAFETY: It takes no argument, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}
