// SPDX-License-Identifier: BSD-2-Clause

//! Tells which stack a protection domain belongs to.

use std::env;

use ummunotify_job::settings::{CACHE_FOR, names_library};

use super::{Route, libfabric, open_mpi, runtimes, ucx};
use crate::{ledger::Stack, loader::Library};

/// Whose a protection domain is.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Libfabric(libfabric::Maker),
    OpenMpi,
    Ucx,
    /// The library that has this address, which has no adapter.
    Stranger(usize),
}

impl Owner {
    /// Of the domain that the code at `caller` is making.
    pub(crate) fn of(caller: usize) -> Self {
        let mut library = Library::containing(caller);
        // UCX's lower half only carries out what its caller asks.
        let user = library
            .as_ref()
            .filter(|it| ucx::is_lower_half(it))
            .map(|_| ucx::user_of_lower_half());
        match user {
            Some(None) => return Self::Ucx,
            Some(Some(user)) => library = Library::containing(user),
            None => {}
        }
        match library {
            Some(library) if ucx::is_upper_half(&library) => Self::Ucx,
            Some(library) if open_mpi::has_transfer_layers(&library) => Self::OpenMpi,
            Some(library) => libfabric::Maker::of(&library)
                .map_or(Self::Stranger(library.span.start), Self::Libfabric),
            None => Self::Stranger(caller),
        }
    }

    pub(crate) fn stack(self) -> Stack {
        match self {
            Self::Libfabric(_) => Stack::Libfabric,
            Self::OpenMpi => Stack::OpenMpi,
            Self::Ucx => Stack::Ucx,
            Self::Stranger(_) => Stack::Verbs,
        }
    }

    /// Whether `--cache-for` names it.
    pub(crate) fn is_to_be_cached(self) -> bool {
        let Ok(names) = env::var(CACHE_FOR) else {
            return false;
        };
        let is_named = |file: &str| names_library(&names, file);
        match self {
            Self::Libfabric(_) => is_named("libfabric"),
            Self::OpenMpi => false,
            Self::Ucx => is_named("libucp") || is_named("ucx"),
            Self::Stranger(address) => Library::containing(address).is_some_and(|library| {
                is_named(
                    &library
                        .path()
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy(),
                )
            }),
        }
    }

    /// Ask at each registration, since a stack makes its domain before its cache.
    pub(crate) fn route(self) -> Route {
        match self {
            Self::Libfabric(maker) => libfabric::route(maker),
            Self::OpenMpi => open_mpi::route(),
            Self::Ucx => ucx::route(),
            Self::Stranger(library) => runtimes::route(library),
        }
    }
}
