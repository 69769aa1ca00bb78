// SPDX-License-Identifier: GPL-2.0

//! The atomics that the protocol needs. Each back end, and the model checker, supplies its own.

/// An atomic integer. Its operations order nothing unless their names say so.
pub(crate) trait Word<T>: Send + Sync {
    fn new(value: T) -> Self;
    fn load(&self) -> T;
    fn load_acquire(&self) -> T;
    fn store(&self, value: T);
    fn store_release(&self, value: T);
    /// Wraps around, and returns the value from before.
    fn fetch_add(&self, value: T) -> T;
    /// Stores `new` if the word holds `expected`, and otherwise returns what it holds.
    fn exchange_if(&self, expected: T, new: T) -> Result<(), T>;
}

/// One family of atomics.
pub(crate) trait Atomics {
    type Word32: Word<u32>;
    type Word64: Word<u64>;

    fn full_fence();
}
