// SPDX-License-Identifier: GPL-2.0

//! The rules that the module shares with userspace. They use only `core` and the UAPI header.

pub(crate) mod counter;
pub(crate) mod event;
pub(crate) mod ring;
pub(crate) mod status;
pub(crate) mod words;
