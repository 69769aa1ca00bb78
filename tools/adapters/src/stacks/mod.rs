// SPDX-License-Identifier: BSD-2-Clause

//! One adapter for each stack. None of them uses another.

pub(crate) mod libfabric;
pub(crate) mod open_mpi;
pub(crate) mod ucx;

use crate::{ledger::Stack, loader::Library};

/// What becomes of the registrations in a protection domain.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// The stack tells its adapter of any that it caches.
    Announced,
    /// libfabric may cache them, and does not tell of one until it is pinned.
    Imported,
    /// The stack would have cached them and cannot, for this reason. They are cached beneath it.
    Beneath(&'static str),
    /// They may end up in a cache that nothing of ours watches, for this reason.
    Unprotected(&'static str),
}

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

    pub(crate) fn stack(self) -> Option<Stack> {
        match self {
            Self::Libfabric(_) => Some(Stack::Libfabric),
            Self::OpenMpi => Some(Stack::OpenMpi),
            Self::Ucx => Some(Stack::Ucx),
            Self::Stranger(_) => None,
        }
    }

    /// Ask at each registration, since a stack makes its domain before its cache.
    pub(crate) fn route(self) -> Route {
        match self {
            Self::Libfabric(maker) => libfabric::route(maker),
            Self::OpenMpi => open_mpi::route(),
            Self::Ucx => ucx::route(),
            Self::Stranger(_) => Route::Unprotected("registers memory, and has no adapter"),
        }
    }
}
