// SPDX-License-Identifier: BSD-2-Clause

//! Tests of the very files that a hit runs without a lock, with loom's types in place of theirs.
//! loom tries every order that a weak machine could show, and fails on a data race.

#![cfg(test)]

#[rustfmt::skip]
#[path = "../../../libummunotify/src/cache/directory.rs"]
mod directory;
#[rustfmt::skip]
#[allow(dead_code)]
#[path = "../../../libummunotify/src/cache/pool.rs"]
mod pool;

mod arena;
mod ordering;

mod sync {
    pub(crate) use loom::{
        cell::UnsafeCell,
        sync::{Mutex, atomic},
    };

    pub(crate) fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}
