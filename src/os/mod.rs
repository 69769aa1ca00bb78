// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for the C facilities that the `kernel` crate does not cover.

pub(crate) mod compat;
pub(crate) mod device;
pub(crate) mod index;
pub(crate) mod mm;
pub(crate) mod notifier;
pub(crate) mod shared;
pub(crate) mod user;
pub(crate) mod vma;
pub(crate) mod words;
