// SPDX-License-Identifier: BSD-2-Clause

//! Watches and their events.

mod calls;
mod consume;
mod counts;
mod descriptor;
mod device;
mod event;
mod gate;
mod latch;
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
    gate::Gate,
    listener::Listener,
    policy::SealPolicy,
    seal::Verdict,
    watch::{Repeat, Watch},
    watcher::{Limits, Monitor},
};
// For `consume` and `latch`, which the model check gives loom's atomics instead.
#[cfg(feature = "capi")]
pub(crate) use self::spare::lineage;
use crate::sync::atomic;
