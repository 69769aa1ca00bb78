// SPDX-License-Identifier: GPL-2.0

//! The values of status words.
//!
//! A word holds its watch's token, or [`INVALID`], or a link in the list of free slots. Tokens
//! count up from 1, and would take centuries to reach [`FREE`], so no word takes a token's value
//! twice.
//!
//! The stores need no barrier. Whoever learns that an invalidating call has returned, or gets its
//! address from `mmap`, has synchronised with that call, and so with the store inside it.

use super::words::Word;

const INVALID: u64 = 0;
const FREE: u64 = 1 << 63;

/// A file's source of tokens.
pub(crate) struct Tokens<W>(W);

impl<W: Word<u64>> Tokens<W> {
    pub(crate) fn new() -> Self {
        Self(W::new(1))
    }

    pub(crate) fn issue(&self) -> u64 {
        self.0.fetch_add(1)
    }
}

pub(crate) fn validate(word: &impl Word<u64>, token: u64) {
    word.store(token);
}

pub(crate) fn invalidate(word: &impl Word<u64>) {
    word.store(INVALID);
}

/// The slots that no watch uses. The list runs through the words, which userspace cannot write, so
/// freeing a slot allocates nothing.
#[derive(Default)]
pub(crate) struct FreeSlots {
    first: u32,
    /// This slot and all above it have never been used. It also ends the list.
    unused: u32,
}

impl FreeSlots {
    /// The slot that [`Self::take`] takes next.
    pub(crate) fn next(&self) -> u32 {
        self.first
    }

    /// Takes the next slot, given its word.
    pub(crate) fn take(&mut self, word: &impl Word<u64>) {
        if self.first == self.unused {
            self.unused += 1;
            self.first = self.unused;
        } else {
            self.first = word.load() as u32;
        }
    }

    /// Gives a slot back. Its watch must be out of the notifier's reach.
    pub(crate) fn give(&mut self, slot: u32, word: &impl Word<u64>) {
        word.store(FREE | u64::from(self.first));
        self.first = slot;
    }
}
