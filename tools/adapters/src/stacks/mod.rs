// SPDX-License-Identifier: BSD-2-Clause

//! One adapter for each stack. None of them uses another.

pub(crate) mod libfabric;
pub(crate) mod open_mpi;
pub(crate) mod ucx;

use crate::core::adapter::Adapter;

/// An adapter registers by being listed here. A list needs no constructor, so it is ready even for
/// a library that starts its stack before ours has been initialised. The first to claim a domain
/// gets it.
pub(crate) static ADAPTERS: [&dyn Adapter; 3] =
    [&libfabric::Libfabric, &open_mpi::OpenMpi, &ucx::Ucx];
