// SPDX-License-Identifier: BSD-2-Clause

//! What every adapter needs. Nothing here names a stack.

pub(crate) mod adapter;
pub(crate) mod audit;
pub(crate) mod background;
mod call_site;
pub(crate) mod copies;
pub(crate) mod held;
pub(crate) mod library;
pub(crate) mod locking;
pub(crate) mod memory;
pub(crate) mod next_pin;
mod per_process;
pub(crate) mod pins;
pub(crate) mod process;
pub(crate) mod registry;
mod shortfall;
pub(crate) mod symbols;
pub(crate) mod table;
pub(crate) mod voice;
pub(crate) mod watcher;
mod witness;
