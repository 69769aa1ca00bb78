// SPDX-License-Identifier: BSD-2-Clause

//! The process's registrations, and its one monitor.
//!
//! The ledger exists from when a stack makes a cache until the last registration has gone with the
//! last cache. One lock guards it. A fork child starts with none.

mod access;
pub(crate) mod brief;
pub(crate) mod gate;
mod holds;
mod imported;
mod indexes;
mod keys;
mod lookups;
mod pins;
mod records;
mod registration;
mod shared;
mod stack;
mod state;

use self::state::tick;
pub(crate) use self::{
    access::{close_if_empty, exists, note_exit, take_inheritance, update, with, with_new},
    indexes::idle::Limits,
    keys::Use,
    lookups::{Dead, listen, stop_listening},
    registration::{Finding, Id, Kind, Pin, Place},
    shared::MODES,
    stack::{Count, Stack},
    state::{Awaiting, Ledger, now},
};
