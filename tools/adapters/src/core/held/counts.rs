// SPDX-License-Identifier: BSD-2-Clause

//! How many holds each guarded range has, in a table that takes no lock.
//!
//! A range is known by a hash. A slot has the hash's high bits, a flag, and the count.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

const SLOTS: usize = 1 << 19;
/// A range is in one of so many slots, from the one that its hash names.
const REACH: usize = 16;
const HOLDS: u64 = (1 << 20) - 1;
/// The range's guard had no report at the latest drain, so it will do for one more hold.
const FRESH: u64 = HOLDS + 1;
const NAME: u64 = !(FRESH | HOLDS);

/// Names a range, or whatever else stands for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

impl Mark {
    pub(super) const LEAST: Self = Self(0);

    #[inline(always)]
    pub(crate) fn of(first: usize, second: usize) -> Self {
        let product = u128::from(first as u64 ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from(second as u64 ^ 0xd1b5_4a32_d192_ed03);
        Self(((product >> 64) as u64 ^ product as u64) | (1 << 63))
    }

    #[inline(always)]
    fn slots(self) -> Option<&'static [AtomicU64; REACH]> {
        TABLE.get()?[self.0 as usize % SLOTS..].first_chunk()
    }

    fn slot(self) -> Option<&'static AtomicU64> {
        let is_own = |slot: &&AtomicU64| (slot.load(Relaxed) ^ self.0) & NAME == 0;
        self.slots()?.iter().find(is_own)
    }

    /// Counts a hold, unless the range has no fresh guard.
    #[inline(always)]
    pub(super) fn hold_again(self) -> bool {
        let idle = self.0 & NAME | FRESH;
        let add = |word: u64| (word.wrapping_sub(idle) < HOLDS).then(|| word + 1);
        let try_slot = |slot: &AtomicU64| slot.fetch_update(Relaxed, Relaxed, add).is_ok();
        self.slots().is_some_and(|slots| slots.iter().any(try_slot))
    }

    /// Takes a hold off, if the range has a fresh guard or `even_if_reported`.
    #[inline(always)]
    pub(super) fn let_go(self, even_if_reported: bool) -> bool {
        let (held, ignored) = (
            (self.0 & NAME | FRESH) + 1,
            FRESH * u64::from(even_if_reported),
        );
        let take = |word: u64| ((word | ignored).wrapping_sub(held) < HOLDS).then(|| word - 1);
        let try_slot = |slot: &AtomicU64| slot.fetch_update(Relaxed, Relaxed, take).is_ok();
        self.slots().is_some_and(|slots| slots.iter().any(try_slot))
    }

    pub(super) fn is_held(self) -> bool {
        self.slot()
            .is_some_and(|slot| slot.load(Relaxed) & HOLDS != 0)
    }

    // The rest need the guards' lock.

    /// Gives the range a slot if it has none. Says whether it has one.
    pub(super) fn enter(self) -> bool {
        TABLE.get_or_init(new_table);
        let claim = |slot: &AtomicU64| {
            let claimed = slot.compare_exchange(0, self.0 & NAME, Relaxed, Relaxed);
            claimed.is_ok()
        };
        self.slot().is_some() || self.slots().is_some_and(|slots| slots.iter().any(claim))
    }

    pub(super) fn set_fresh(self, is_fresh: bool) {
        self.slot().map(|slot| match is_fresh {
            true => slot.fetch_or(FRESH, Relaxed),
            false => slot.fetch_and(!FRESH, Relaxed),
        });
    }

    /// Frees the slot, unless the range is held. Says whether it is not.
    pub(super) fn leave(self) -> bool {
        let free = |word| (word & HOLDS == 0).then_some(0);
        self.slot()
            .is_none_or(|slot| slot.fetch_update(Relaxed, Relaxed, free).is_ok())
    }
}

type Table = [AtomicU64; SLOTS + REACH];

static TABLE: OnceLock<Box<Table>> = OnceLock::new();

/// Its pages cost nothing until they are used.
fn new_table() -> Box<Table> {
    let zeroes = vec![0u64; SLOTS + REACH].into_boxed_slice();
    // SAFETY: An atomic has its integer's layout on 64-bit machines, and this is the length.
    unsafe { Box::from_raw(Box::into_raw(zeroes).cast()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_are_counted_for_each_range_and_only_while_its_guard_is_fresh() {
        let marks: Vec<_> = (0..100_000)
            .map(|n| Mark::of(n << 13, (n << 13) + 4096))
            .collect();
        for mark in &marks {
            assert!(!mark.hold_again() && mark.enter() && !mark.hold_again());
            mark.set_fresh(true);
            assert!(!mark.let_go(true) && mark.hold_again() && mark.hold_again());
        }
        for mark in &marks {
            assert!(mark.let_go(false) && mark.is_held() && !mark.leave());
            mark.set_fresh(false);
            assert!(!mark.hold_again() && !mark.let_go(false) && mark.let_go(true));
            assert!(!mark.is_held() && mark.leave() && mark.slot().is_none());
        }
    }
}
