// SPDX-License-Identifier: BSD-2-Clause

//! What a rank says as it ends.

use std::{
    ffi::{c_int, c_void},
    ptr::null_mut,
    sync::OnceLock,
};

use ummunotify_job::{notices::Notice, settings::Switch};

use crate::{
    core::{
        process,
        voice::{fall_short, say},
    },
    stacks::ADAPTERS,
    verbs::{bypass, coverage, tally::Tally},
};

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = summarise;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// `--strict` ends the process at once, so this waits until every library has written its output.
fn admit_last_of_all(reason: String) {
    static REASON: OnceLock<String> = OnceLock::new();
    extern "C" fn admit(_: c_int, _: *mut c_void) {
        // SAFETY: Null stands for every stream.
        unsafe { libc::fflush(null_mut()) };
        REASON
            .get()
            .inspect(|reason| fall_short(&Notice::Unprotected(reason)));
    }
    let _ = REASON.set(reason);
    // SAFETY: The handler is ours, and no library is unmapped at exit.
    unsafe { on_exit(admit, null_mut()) };
}

extern "C" fn summarise() {
    if process::is_a_users_child() {
        return;
    }
    let bypass = bypass::find().filter(|_| !process::is_audited());
    let is_bypassed = bypass.map(admit_last_of_all).is_some();
    if !(process::is_audited() || Switch::Report.is_on()) {
        return;
    }
    process::look_for_mpi();
    let mut summaries: Vec<_> = ADAPTERS
        .iter()
        .filter_map(|adapter| adapter.summary())
        .collect();
    summaries.extend(Tally::all().map(|tally| tally.summary()));
    summaries.extend(coverage::summary());
    summaries.iter().for_each(say);
    if summaries.is_empty() && !is_bypassed && !process::is_audited() && process::is_running_mpi() {
        say(&Notice::Unneeded);
    }
}
