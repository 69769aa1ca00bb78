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
        audit, held, process,
        voice::{fall_short, say},
    },
    stacks::ADAPTERS,
    verbs::{bypass, coverage, domains, tally::Tally},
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
    if !held::is_calm() {
        // `--strict` may end the process here.
        // SAFETY: Null stands for every stream.
        unsafe { libc::fflush(null_mut()) };
        held::review_all();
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
    domains::count_kept();
    summaries.extend(Tally::all().map(|tally| tally.summary()));
    summaries.extend(coverage::summary());
    summaries.iter().for_each(say);
    let has_spoken = !summaries.is_empty() || is_bypassed || audit::has_failed();
    if !has_spoken && process::is_audited() {
        // Silence would pass for a clean bill of health.
        let reason = "no memory was pinned for a cache that an adapter can see";
        (audit::has_met_a_pin() || process::is_running_mpi())
            .then(|| say(&Notice::Unaudited(reason)));
    } else if !has_spoken && process::is_running_mpi() {
        say(&Notice::Unneeded);
    }
}
