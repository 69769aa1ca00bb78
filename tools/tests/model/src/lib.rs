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

use crate::protocol::words::{Atomics, Word};

macro_rules! word {
    ($name:ident, $atomic:ident, $value:ty) => {
        #[derive(Default)]
        struct $name(atomic::$atomic);

        impl Word<$value> for $name {
            fn new(value: $value) -> Self {
                Self(atomic::$atomic::new(value))
            }

            fn load(&self) -> $value {
                self.0.load(atomic::Ordering::Relaxed)
            }

            fn load_acquire(&self) -> $value {
                self.0.load(atomic::Ordering::Acquire)
            }

            fn store(&self, value: $value) {
                self.0.store(value, atomic::Ordering::Relaxed);
            }

            fn store_release(&self, value: $value) {
                self.0.store(value, atomic::Ordering::Release);
            }

            fn fetch_add(&self, value: $value) -> $value {
                self.0.fetch_add(value, atomic::Ordering::Relaxed)
            }

            fn exchange_if(&self, expected: $value, new: $value) -> Result<(), $value> {
                let relaxed = atomic::Ordering::Relaxed;
                self.0
                    .compare_exchange(expected, new, relaxed, relaxed)
                    .map(drop)
            }
        }
    };
}

word!(Word32, AtomicU32, u32);
word!(Word64, AtomicU64, u64);

struct Native;

impl Atomics for Native {
    type Word32 = Word32;
    type Word64 = Word64;

    fn full_fence() {
        atomic::fence(atomic::Ordering::SeqCst);
    }
}
