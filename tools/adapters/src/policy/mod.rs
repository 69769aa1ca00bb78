// SPDX-License-Identifier: BSD-2-Clause

//! Turns the ledger's verdicts into evictions and messages.

pub(crate) mod audit;
mod call_site;
pub(crate) mod held;
pub(crate) mod keys;
pub(crate) mod protect;
pub(crate) mod status;
