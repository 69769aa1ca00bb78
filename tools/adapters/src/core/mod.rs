// SPDX-License-Identifier: BSD-2-Clause

//! What every adapter needs. Nothing here names a stack.

pub(crate) mod adapter;
pub(crate) mod locking;
pub(crate) mod process;
pub(crate) mod symbols;
pub(crate) mod voice;
pub(crate) mod watcher;
