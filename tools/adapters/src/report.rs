// SPDX-License-Identifier: BSD-2-Clause

//! When and how a rank speaks to its user.

use std::{
    env,
    ffi::c_int,
    sync::{LazyLock, Once, OnceLock},
};

use ummunotify_notices::{Notice, rank};

use crate::{adapter::Adapter, audit, libfabric, open_mpi, symbols::symbols, ucx};

static ADAPTERS: [&Adapter; 3] = [&libfabric::ADAPTER, &ucx::ADAPTER, &open_mpi::ADAPTER];

/// The process that used a stack. Its fork children have nothing to report.
static PROCESS: OnceLock<u32> = OnceLock::new();
static UNCOVERED: Once = Once::new();

symbols! {
    MPI_INITIALIZED: unsafe extern "C" fn(*mut c_int) -> c_int = "libmpi", c"MPI_Initialized";
}

pub(crate) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

pub(crate) fn say(notice: &Notice) {
    notice.say(is_set("UMMUNOTIFY_JSON"));
}

/// Says that this rank does not get what `ummunotify run` is for. Under `--strict`, ends it.
pub(crate) fn fall_short(notice: &Notice) {
    if !is_set("UMMUNOTIFY_STRICT") {
        return say(notice);
    }
    say(&Notice::Stopping(notice));
    // SAFETY: It only ends the process. Exit handlers could wait for locks that the caller holds.
    unsafe { libc::_exit(1) }
}

pub(crate) fn note_process() {
    PROCESS.get_or_init(std::process::id);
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

/// Memory is being registered. By the end of `MPI_Init` every stack has made its cache.
pub(crate) fn check_coverage() {
    if !ADAPTERS.iter().any(|adapter| adapter.is_engaged())
        && !UNCOVERED.is_completed()
        && is_running_mpi()
    {
        UNCOVERED.call_once(|| {
            fall_short(&Notice::Unprotected(
                "no adapter is in the path of this rank's registrations; its cache is turned off, \
                 linked statically, or not one of libfabric, UCX or Open MPI",
            ));
        });
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report;

extern "C" fn report() {
    if PROCESS
        .get()
        .is_some_and(|process| *process != std::process::id())
    {
        return;
    }
    if audit::is_on() {
        return audit::report();
    }
    if !is_set("UMMUNOTIFY_REPORT") {
        return;
    }
    let summaries: Vec<_> = ADAPTERS
        .iter()
        .filter_map(|adapter| adapter.summary())
        .collect();
    summaries.iter().for_each(say);
    if UNCOVERED.is_completed() {
        say(&Notice::Unprotected("no adapter was active"));
    } else if summaries.is_empty() && is_running_mpi() {
        say(&Notice::Unneeded);
    }
}
