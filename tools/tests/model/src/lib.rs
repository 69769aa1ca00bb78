// SPDX-License-Identifier: GPL-2.0

//! Tests of the very files that the module and the library ship, with loom's atomics in place of
//! theirs. x86 hides missing barriers; loom tries every order that a weaker machine could show.

#![cfg(test)]

#[rustfmt::skip]
#[path = "../../../libummunotify/src/monitor/consume.rs"]
mod consume;
#[rustfmt::skip]
#[allow(dead_code)]
#[path = "../../../../src/protocol/mod.rs"]
mod protocol;
#[rustfmt::skip]
#[path = "../../../../src/uapi.rs"]
mod uapi;

mod merging;
mod ordering;

use loom::sync::atomic;

mod os {
    pub(crate) mod words {
        pub(crate) use loom::sync::atomic::{
            AtomicU32 as Word32, AtomicU64 as Word64,
            Ordering::{Acquire, Relaxed, Release},
        };

        pub(crate) fn full_fence() {
            loom::sync::atomic::fence(loom::sync::atomic::Ordering::SeqCst);
        }
    }
}
