// SPDX-License-Identifier: GPL-2.0

//! Watches, their pending events, and the limits on both. Nothing here touches a user's memory.

pub(crate) mod limits;
mod monitor;
pub(crate) mod queue;
pub(crate) mod ring_pages;
pub(crate) mod status_table;
pub(crate) mod tables;
pub(crate) mod watch;
pub(crate) mod watcher;
