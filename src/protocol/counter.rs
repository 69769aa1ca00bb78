// SPDX-License-Identifier: GPL-2.0

//! The generation counter, and the LAST event that each move of it owes.

use super::words::Word;

/// The kernel's own copy of the counter.
#[derive(Default)]
pub(crate) struct Counter {
    value: u64,
    last_owed: bool,
}

impl Counter {
    /// Moves the counter. Whoever sees the new value also sees all that was recorded before.
    pub(crate) fn advance(&mut self, mapped: &impl Word<u64>) {
        self.value = self.value.wrapping_add(1);
        self.last_owed = true;
        // Barrier C in `ring.rs`.
        mapped.store_release(self.value);
    }

    pub(crate) fn value(&self) -> u64 {
        self.value
    }

    pub(crate) fn last_owed(&self) -> bool {
        self.last_owed
    }

    /// Returns the value for a LAST event, if one is owed.
    pub(crate) fn take_last(&mut self) -> Option<u64> {
        core::mem::take(&mut self.last_owed).then_some(self.value)
    }

    /// Owes a LAST again, without a move.
    pub(crate) fn owe_last(&mut self) {
        self.last_owed = true;
    }
}
