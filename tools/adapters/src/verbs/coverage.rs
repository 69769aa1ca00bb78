// SPDX-License-Identifier: BSD-2-Clause

//! Notices a rank whose registrations no adapter sees.

use std::sync::OnceLock;

use ummunotify_job::notices::Notice;

use crate::{
    core::{
        adapter::{Adapter, Route},
        process, voice,
    },
    stacks::ADAPTERS,
};

static GAP: OnceLock<&str> = OnceLock::new();

const NO_CACHE: &str = "no adapter is in the path of this rank's registrations; its cache is \
                        turned off, or linked statically";

/// Memory is being registered. By the end of `MPI_Init` every stack has made its cache, and has
/// done with the devices that it only tried.
pub(super) fn check(route: Route, adapter: Option<&dyn Adapter>) {
    let is_seen = || {
        adapter.is_some_and(Adapter::is_engaged) || ADAPTERS.iter().any(|it| it.is_registering())
    };
    let reason = match route {
        Route::Unprotected(reason) => reason,
        Route::Adapter if !is_seen() => NO_CACHE,
        Route::Watched | Route::Adapter | Route::Beneath(_) => return,
    };
    let is_new = GAP.get().is_none() && !process::is_audited();
    if is_new && process::is_running_mpi() && GAP.set(reason).is_ok() {
        voice::fall_short(&Notice::Unprotected(reason));
    }
}

pub(crate) fn summary() -> Option<Notice<'static>> {
    GAP.get().copied().map(Notice::Unprotected)
}
