// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for libibverbs, and so sees each registration just before it pins.

mod beneath;
pub(crate) mod bypass;
pub(crate) mod coverage;
mod devices;
pub(crate) mod domains;
mod loan;
mod other_memory;
mod regions;
pub(crate) mod sys;
pub(crate) mod tally;
mod unmapped;
