// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for libibverbs, to see each pin, to cache beneath a stack that cannot cache, and to
//! check the keys of runtimes that have no adapter.

pub(crate) mod bypass;
mod cache;
mod domains;
mod owners;
mod pinning;
mod posts;
mod regions;
mod substitutes;
pub(crate) mod sys;
