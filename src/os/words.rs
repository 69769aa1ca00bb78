// SPDX-License-Identifier: GPL-2.0

//! The atomics that `protocol` is written against.

use kernel::sync::atomic::Atomic;
pub(crate) use kernel::sync::atomic::{Acquire, Relaxed, Release};

pub(crate) use super::compat::full_fence;

pub(crate) type Word32 = Atomic<u32>;
pub(crate) type Word64 = Atomic<u64>;
