// SPDX-License-Identifier: GPL-2.0

//! Atomics that are loom's inside [`model`], and the standard library's elsewhere.

use std::cell::Cell;
pub(crate) use std::sync::atomic::Ordering;

thread_local! {
    // Loom runs all the threads of a model on the thread of the test.
    static IN_MODEL: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn model(test: impl Fn() + Send + Sync + 'static) {
    IN_MODEL.set(true);
    let mut builder = loom::model::Builder::new();
    // Each missing barrier shows with fewer, as the mutants confirm, and no bound takes a minute.
    builder.preemption_bound.get_or_insert(3);
    builder.check(test);
    IN_MODEL.set(false);
}

pub(crate) fn fence(order: Ordering) {
    match IN_MODEL.get() {
        true => loom::sync::atomic::fence(order),
        false => std::sync::atomic::fence(order),
    }
}

macro_rules! either {
    ($this:ident.$($call:tt)*) => {
        match $this {
            Self::Checked(word) => word.$($call)*,
            Self::Plain(word) => word.$($call)*,
        }
    };
}

macro_rules! atomic {
    ($name:ident, $value:ty) => {
        pub(crate) enum $name {
            Checked(loom::sync::atomic::$name),
            Plain(std::sync::atomic::$name),
        }

        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                match IN_MODEL.get() {
                    true => Self::Checked(value.into()),
                    false => Self::Plain(value.into()),
                }
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                either!(self.load(order))
            }

            pub(crate) fn store(&self, value: $value, order: Ordering) {
                either!(self.store(value, order))
            }

            pub(crate) fn fetch_add(&self, value: $value) -> $value {
                either!(self.fetch_add(value, Ordering::Relaxed))
            }

            pub(crate) fn exchange_if(&self, old: $value, new: $value) -> Result<(), $value> {
                let relaxed = Ordering::Relaxed;
                either!(self.compare_exchange(old, new, relaxed, relaxed)).map(drop)
            }
        }
    };
}

atomic!(AtomicU32, u32);
atomic!(AtomicU64, u64);
