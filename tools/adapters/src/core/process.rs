// SPDX-License-Identifier: BSD-2-Clause

//! What kind of process this is.

use std::{
    ffi::c_int,
    sync::{LazyLock, OnceLock},
};

use ummunotify_job::{notices::rank, settings::Switch};

use super::symbols::symbols;

/// The process that used a stack first.
static FIRST_USER: OnceLock<u32> = OnceLock::new();

symbols! {
    MPI_INITIALIZED: unsafe extern "C" fn(*mut c_int) -> c_int = "libmpi", c"MPI_Initialized";
}

pub(crate) fn note_use() {
    FIRST_USER.get_or_init(std::process::id);
}

/// Whether this is a fork child of a process that used a stack.
pub(crate) fn is_a_users_child() -> bool {
    FIRST_USER
        .get()
        .is_some_and(|first| *first != std::process::id())
}

pub(crate) fn is_audited() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| Switch::Audit.is_on());
    *ON
}

pub(crate) fn is_running_mpi() -> bool {
    // Spares other programs a search for the symbol at each registration.
    static IS_A_RANK: LazyLock<bool> = LazyLock::new(|| rank().is_some());
    if !*IS_A_RANK {
        return false;
    }
    let mut initialized = 0;
    if let Some(ask) = MPI_INITIALIZED.get() {
        // SAFETY: MPI allows this call at any time, from any thread.
        unsafe { ask(&mut initialized) };
    }
    initialized != 0
}
