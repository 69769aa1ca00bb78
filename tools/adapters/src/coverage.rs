// SPDX-License-Identifier: BSD-2-Clause

//! Notices a rank whose registrations no adapter sees.

use std::sync::Once;

use ummunotify_job::notices::Notice;

use crate::{
    core::{process, voice},
    stacks::ADAPTERS,
};

static UNCOVERED: Once = Once::new();

/// Memory is being registered. By the end of `MPI_Init` every stack has made its cache.
pub(crate) fn check() {
    if !ADAPTERS.iter().any(|adapter| adapter.is_engaged())
        && !has_gap()
        && process::is_running_mpi()
    {
        UNCOVERED.call_once(|| {
            voice::fall_short(&Notice::Unprotected(
                "no adapter is in the path of this rank's registrations; its cache is turned off, \
                 linked statically, or not one of libfabric, UCX or Open MPI",
            ));
        });
    }
}

pub(crate) fn has_gap() -> bool {
    UNCOVERED.is_completed()
}
