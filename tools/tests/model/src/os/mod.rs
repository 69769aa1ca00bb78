// SPDX-License-Identifier: GPL-2.0

//! The module's `os`, with the shipped containers over a back end that tests can drive.

#[rustfmt::skip]
#[path = "../../../../../src/os/error.rs"]
pub(crate) mod error;
#[rustfmt::skip]
#[path = "../../../../../src/os/index.rs"]
pub(crate) mod index;
#[rustfmt::skip]
#[path = "../../../../../src/os/interface.rs"]
pub(crate) mod interface;
#[rustfmt::skip]
#[path = "../../../../../src/os/intervals.rs"]
mod intervals;
#[rustfmt::skip]
#[path = "../../../../../src/os/map.rs"]
pub(crate) mod map;
#[rustfmt::skip]
#[path = "../../../../../src/os/notifier.rs"]
pub(crate) mod notifier;
#[rustfmt::skip]
#[path = "../../../../../src/os/user.rs"]
pub(crate) mod user;

pub(crate) mod admin;
mod backend;
pub(crate) mod shared;
mod tree;

pub(crate) use backend::*;
