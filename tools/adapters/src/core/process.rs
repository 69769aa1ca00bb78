// SPDX-License-Identifier: BSD-2-Clause

//! What kind of process this is.

use std::{
    ffi::c_int,
    sync::{LazyLock, OnceLock},
};

use ummunotify_job::{origin::rank, settings::Switch};

use super::symbols::symbols;

/// The process that used a stack first.
static FIRST_USER: OnceLock<u32> = OnceLock::new();

symbols! { unsafe {
    MPI_INITIALIZED: unsafe extern "C" fn(*mut c_int) -> c_int = "libmpi", c"MPI_Initialized";
}}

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

/// Whether a stack that cannot be served is to be left as it would be alone.
pub(crate) fn falls_back_to_hooks() -> bool {
    Switch::Hooks.is_on()
}

/// Call this before [`is_running_mpi`], from where the loader's lock may be taken.
pub(crate) fn look_for_mpi() {
    if rank().is_some() {
        MPI_INITIALIZED.get();
    }
}

/// Whether this is a rank, and `MPI_Init` has returned.
pub(crate) fn is_running_mpi() -> bool {
    let mut initialized = 0;
    if let Some(ask) = MPI_INITIALIZED.found() {
        // SAFETY: MPI allows this call at any time, from any thread.
        unsafe { ask(&mut initialized) };
    }
    initialized != 0
}
