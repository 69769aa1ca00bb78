// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for libibverbs, to see each pin, and to cache beneath a stack that cannot cache.

mod cache;
pub(crate) mod coverage;
mod domains;
mod other_memory;
mod pinning;
mod regions;
pub(crate) mod sys;
