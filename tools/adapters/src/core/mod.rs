// SPDX-License-Identifier: BSD-2-Clause

//! What every adapter needs. Nothing here names a stack.

pub(crate) mod adapter;
pub(crate) mod background;
pub(crate) mod copies;
pub(crate) mod library;
pub(crate) mod locking;
pub(crate) mod process;
pub(crate) mod registry;
pub(crate) mod symbols;
pub(crate) mod table;
pub(crate) mod voice;
pub(crate) mod watcher;
