// SPDX-License-Identifier: GPL-2.0

//! Watches, their pending events, and the limits on both. Nothing here touches a user's memory.
//!
//! Each open file is a [`watcher`]. The files of one address space share a [`monitor`], with one
//! spinlock and one tree of ranges, so that an invalidation costs the same however many they are.

mod attachment;
pub(crate) mod device;
mod handful;
pub(crate) mod in_flight;
mod limits;
pub(crate) mod monitor;
pub(crate) mod outbox;
mod page_list;
pub(crate) mod queue;
mod recording;
mod registry;
pub(crate) mod ring_pages;
mod sealing;
mod seals;
pub(crate) mod status_table;
pub(crate) mod tables;
pub(crate) mod walk;
pub(crate) mod watch;
pub(crate) mod watcher;
