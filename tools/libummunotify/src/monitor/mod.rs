// SPDX-License-Identifier: BSD-2-Clause

//! Watches and their events.

mod consume;
mod descriptor;
mod device;
mod event;
mod listener;
mod ring;
mod watch;

pub use self::{
    event::{Causes, Event},
    listener::Listener,
    watch::{Limits, Monitor, Repeat, Watch},
};
// For `consume`, which the model check gives loom's atomics instead.
use crate::sync::atomic;
