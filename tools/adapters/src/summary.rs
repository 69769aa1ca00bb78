// SPDX-License-Identifier: BSD-2-Clause

//! What a rank says as it ends.

use ummunotify_job::{notices::Notice, settings::Switch};

use crate::{
    core::{process, voice::say},
    stacks::ADAPTERS,
    verbs::{coverage, tally::Tally},
};

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = summarise;

extern "C" fn summarise() {
    if process::is_a_users_child() || !(process::is_audited() || Switch::Report.is_on()) {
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
    if summaries.is_empty() && !process::is_audited() && process::is_running_mpi() {
        say(&Notice::Unneeded);
    }
}
