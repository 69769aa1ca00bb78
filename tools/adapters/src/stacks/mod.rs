// SPDX-License-Identifier: BSD-2-Clause

//! One adapter for each stack. None of them uses another.

pub(crate) mod libfabric;
pub(crate) mod open_mpi;
mod owner;
mod route;
pub(crate) mod runtimes;
pub(crate) mod ucx;

pub(crate) use self::{owner::Owner, route::Route};
