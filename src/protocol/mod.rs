// SPDX-License-Identifier: GPL-2.0

//! The rules that the module shares with userspace.
//!
//! These files use only `core`, `crate::uapi` and `crate::os::words`, so that `tools/tests/model` can
//! run them on the host, under property tests and a weak-memory model checker.

pub(crate) mod counter;
pub(crate) mod event;
pub(crate) mod ring;
pub(crate) mod status;
