// SPDX-License-Identifier: BSD-2-Clause

//! The ways in which the ledger finds its registrations.

pub(super) mod held;
pub(super) mod idle;
pub(super) mod local_keys;
pub(super) mod ranges;
