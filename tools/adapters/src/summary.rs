// SPDX-License-Identifier: BSD-2-Clause

//! What a rank says as it ends.

use ummunotify_job::{notices::Notice, settings::Switch};

use crate::{
    core::{process, voice::say},
    coverage,
    stacks::ADAPTERS,
};

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = summarise;

extern "C" fn summarise() {
    if process::is_a_users_child() || !(process::is_audited() || Switch::Report.is_on()) {
        return;
    }
    let summaries: Vec<_> = ADAPTERS
        .iter()
        .filter_map(|adapter| adapter.summary())
        .collect();
    summaries.iter().for_each(say);
    if coverage::has_gap() {
        say(&Notice::Unprotected("no adapter was active"));
    } else if summaries.is_empty() && !process::is_audited() && process::is_running_mpi() {
        say(&Notice::Unneeded);
    }
}
