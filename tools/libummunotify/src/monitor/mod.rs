// SPDX-License-Identifier: BSD-2-Clause

//! Watches and their events.

mod calls;
mod consume;
mod counts;
mod descriptor;
mod device;
mod event;
mod listener;
mod policy;
mod ring;
mod seal;
mod spare;
mod watch;
mod watcher;

pub use self::{
    counts::Counts,
    event::{Causes, Event},
    listener::Listener,
    policy::SealPolicy,
    seal::Verdict,
    watch::Watch,
    watcher::{Limits, Monitor, Repeat},
};
// For `consume`, which the model check gives loom's atomics instead.
use crate::sync::atomic;
