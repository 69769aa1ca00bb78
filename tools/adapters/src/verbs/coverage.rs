// SPDX-License-Identifier: BSD-2-Clause

//! Notices a process whose registrations no adapter sees.

use ummunotify_job::notices::Notice;

use super::sys::ALLOC_PD;
use crate::{
    loader::Library,
    policy::status,
    process::{
        self,
        voice::{self, Reason},
    },
    stacks::{Owner, Route, libfabric, ucx},
};

static GAP: Reason = Reason::new();

const NO_CACHE: &str = "no adapter is in the path of this rank's registrations; its cache is \
                        turned off, or linked statically";

fn name_of(library: &Library) -> String {
    match library.file_name() {
        [] => "the program".into(),
        name => String::from_utf8_lossy(name).into(),
    }
}

/// Memory is being registered. By the end of `MPI_Init` every stack has made its cache, and has
/// done with the devices that it only tried.
pub(super) fn check(owner: Owner, route: Option<Route>, is_announced: bool) {
    let reason = match route {
        Some(Route::Unprotected(reason)) => reason,
        Some(Route::Announced)
            if !is_announced && !owner.stack().is_some_and(status::has_cache) =>
        {
            NO_CACHE
        }
        _ => return,
    };
    if GAP.get().is_some() || process::is_audited() || !process::is_running_mpi() {
        return;
    }
    let is_first = match owner {
        Owner::Stranger(address) => {
            let name = Library::containing(address).map_or("a library".into(), |it| name_of(&it));
            GAP.set(format_args!("{name} {reason}"))
        }
        _ => GAP.set(reason),
    };
    if is_first {
        voice::fall_short(|| summarise().unwrap_or(Notice::Unneeded));
    }
}

pub(crate) fn summarise() -> Option<Notice> {
    GAP.get().map(|reason| Notice::Unprotected {
        reason: reason.into(),
    })
}

/// A stack that the loader has bound past us, as `RTLD_DEEPBIND` makes it do. Such a stack may call
/// nothing of ours, so the first chance to look is when the process ends.
pub(crate) fn find_bypass() -> Option<String> {
    let is_in = |address, stem| Library::containing(address).is_some_and(|it| it.is_named(stem));
    let name = Library::find(|library| {
        let domains = libfabric::Maker::of(&library).and_then(|_| library.binding(ALLOC_PD.name));
        let is_bypassed = domains.is_some_and(|it| is_in(it, "libibverbs"))
            || ucx::maker_of_caches(&library).is_some_and(|it| is_in(it, "libucs"));
        is_bypassed.then(|| name_of(&library))
    })?;
    Some(format!(
        "{name} is bound past the adapters, as when it is loaded with RTLD_DEEPBIND"
    ))
}
