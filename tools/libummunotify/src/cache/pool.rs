// SPDX-License-Identifier: BSD-2-Clause

//! Counted values that a thread can pick up without a lock.
//!
//! A slot is reused, but stays a slot while its pool lives. So a thread that has an out-of-date
//! pointer to one may still try to count itself in. It then holds some value, and checks which.
//!
//! ```text
//! fill: write the value; add the references (release)  -->  hit: add one (acquire); read the value
//! read the value; release: take one off (release)      -->  the last (acquire); take the value out
//! ```

use std::{mem::MaybeUninit, ops::Deref, ptr::NonNull};

use super::arena::{Arena, Zeroable};
use crate::sync::{
    Mutex, UnsafeCell,
    atomic::{
        AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
    lock,
};

/// The low bits of a slot's state count references.
const REFERENCES: u64 = (1 << 20) - 1;
/// The index wants to be told when its reference is again the only one.
const PARKED: u64 = REFERENCES + 1;
/// The other bits count hits, so that a hit needs only one atomic operation.
const HIT: u64 = PARKED << 1;

/// Aligned, so that hits on different slots share no cache line.
#[repr(align(128))]
pub(super) struct Slot<T> {
    state: AtomicU64,
    /// Written only while there are no references, and initialised while there are any.
    value: UnsafeCell<MaybeUninit<T>>,
    /// It is a box of its own, and no pool's.
    boxed: bool,
}

// SAFETY: References share the value between threads, and any thread may take it out.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self {
            state: AtomicU64::new(0),
            value: UnsafeCell::new(MaybeUninit::uninit()),
            boxed: false,
        }
    }
}

// SAFETY: Zeroes are the default above. Without a reference, only `state` is touched.
unsafe impl<T> Zeroable for Slot<T> {}

impl<T> Slot<T> {
    /// Takes a reference and counts a hit, unless the slot is empty or its count is full.
    ///
    /// # Safety
    ///
    /// `slot` is of a pool, which outlives the reference.
    #[inline]
    pub(super) unsafe fn hit(slot: NonNull<Self>) -> Option<Counted<T>> {
        let count_in = |state: u64| {
            (1..REFERENCES)
                .contains(&(state & REFERENCES))
                .then(|| state.wrapping_add(HIT + 1))
        };
        // SAFETY: The pool keeps its slots.
        let state = unsafe { &slot.as_ref().state };
        state.fetch_update(Acquire, Relaxed, count_in).ok()?;
        Some(Counted(slot))
    }
}

/// A reference to the value in a slot. Unless it is released, the value is leaked.
///
/// # Invariants
///
/// The slot's state counts this reference, and the slot's pool, if it has one, is alive.
#[must_use]
pub(super) struct Counted<T>(NonNull<Slot<T>>);

// SAFETY: Like an `Arc`, it shares the value, and the thread that is last takes the value out.
unsafe impl<T: Send + Sync> Send for Counted<T> {}
// SAFETY: A shared reference reads the value, and changes only the atomic state.
unsafe impl<T: Send + Sync> Sync for Counted<T> {}

/// What is left to do after [`Counted::release`].
#[must_use]
pub(super) enum Released<T> {
    Nothing,
    /// The slot was parked, and has one reference left. By now it may hold another value.
    Idle(NonNull<Slot<T>>),
    /// Pass it to [`Pool::reclaim`], or forget it and leak the value.
    Last(Unreferenced<T>),
}

impl<T> Counted<T> {
    /// A value outside any pool. Neither this nor its release takes a lock.
    pub(super) fn alone(value: T) -> Self {
        let slot = Box::new(Slot {
            boxed: true,
            ..Slot::default()
        });
        // SAFETY: The slot is new.
        unsafe { Self::fill(NonNull::from(Box::leak(slot)), value, 1) }
    }

    /// # Safety
    ///
    /// The slot is live and empty, and nobody else fills it.
    unsafe fn fill(slot: NonNull<Slot<T>>, value: T, references: u64) -> Self {
        let this = Self(slot);
        let cell = &this.slot().value;
        // SAFETY: With no references, nobody reads the value.
        cell.with_mut(|place| unsafe { place.write(MaybeUninit::new(value)) });
        this.slot().state.fetch_add(references, Release);
        this
    }

    #[inline]
    pub(super) fn as_raw(&self) -> NonNull<Slot<T>> {
        self.0
    }

    /// # Safety
    ///
    /// `slot` is [`Self::as_raw`] of a reference that was forgotten, and stands for it once.
    #[cfg(feature = "capi")]
    #[inline]
    pub(super) unsafe fn from_raw(slot: NonNull<Slot<T>>) -> Self {
        Self(slot)
    }

    #[inline]
    fn slot(&self) -> &Slot<T> {
        // SAFETY: By the invariant the pool is alive, and a boxed slot lasts until it is reclaimed.
        unsafe { self.0.as_ref() }
    }

    /// Another reference, unless the count is full.
    pub(super) fn share(&self) -> Option<Self> {
        let count_in = |state| (state & REFERENCES < REFERENCES).then_some(state + 1);
        let state = &self.slot().state;
        state.fetch_update(Relaxed, Relaxed, count_in).ok()?;
        Some(Self(self.0))
    }

    /// Takes back the hit that [`Slot::hit`] counted.
    pub(super) fn was_no_hit(&self) {
        self.slot().state.fetch_sub(HIT, Relaxed);
    }

    pub(super) fn is_only_reference(&self) -> bool {
        self.slot().state.load(Relaxed) & REFERENCES == 1
    }

    /// If there are other references, returns true, and the last of them to end gets
    /// [`Released::Idle`].
    pub(super) fn park(&self) -> bool {
        let mark = |state| (state & REFERENCES > 1).then_some(state | PARKED);
        let state = &self.slot().state;
        state.fetch_update(Relaxed, Relaxed, mark).is_ok()
    }

    pub(super) fn unpark(&self) {
        self.slot().state.fetch_and(!PARKED, Relaxed);
    }

    #[inline]
    pub(super) fn release(self) -> Released<T> {
        let before = self.slot().state.fetch_sub(1, AcqRel);
        match before & (PARKED | REFERENCES) {
            2..PARKED => Released::Nothing,
            low if low & REFERENCES == 1 => Released::Last(Unreferenced(self)),
            low if low & REFERENCES == 2 => Released::Idle(self.0),
            _ => Released::Nothing,
        }
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        let cell = &self.slot().value;
        // SAFETY: While this reference lasts, the value is initialised and is not written.
        cell.with(|place| unsafe { (*place).assume_init_ref() })
    }
}

/// A slot whose last reference has ended. The value is still there, and nobody else can reach it.
pub(super) struct Unreferenced<T>(Counted<T>);

impl<T> Deref for Unreferenced<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

struct Slots<T> {
    arena: Arena<Slot<T>>,
    /// The hits on values that are gone.
    past_hits: u64,
}

pub(super) struct Pool<T>(Mutex<Slots<T>>);

impl<T> Pool<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Slots {
            arena: Arena::new(),
            past_hits: 0,
        }))
    }

    /// Returns two references: one for an index, and one for whoever asked. If there is no memory,
    /// it returns the value.
    ///
    /// # Safety
    ///
    /// Neither reference is used after the pool is dropped.
    pub(super) unsafe fn insert(&self, value: T) -> Result<[Counted<T>; 2], T> {
        let Some(slot) = lock(&self.0).arena.take() else {
            return Err(value);
        };
        // SAFETY: The arena's free slots are empty, and it gave this one to us alone.
        Ok([unsafe { Counted::fill(slot, value, 2) }, Counted(slot)])
    }

    /// Takes the value out.
    ///
    /// # Safety
    ///
    /// The slot is of this pool, or of none.
    pub(super) unsafe fn reclaim(&self, Unreferenced(last): Unreferenced<T>) -> T {
        let cell = &last.slot().value;
        // SAFETY: No reference is left, and `hit` makes none from zero, so the value is ours.
        let value = cell.with_mut(|place| unsafe { (*place).assume_init_read() });
        if last.slot().boxed {
            // SAFETY: `alone` made this box, and only its one reference knew of it.
            drop(unsafe { Box::from_raw(last.0.as_ptr()) });
        } else {
            let mut slots = lock(&self.0);
            slots.past_hits += last.slot().state.swap(0, Relaxed) / HIT;
            // SAFETY: `insert` took the slot from this arena, and it has one last reference.
            unsafe { slots.arena.give(last.0) };
        }
        value
    }

    pub(super) fn hits(&self) -> u64 {
        let slots = lock(&self.0);
        let hits = |slot: &Slot<T>| slot.state.load(Relaxed) / HIT;
        slots.past_hits + slots.arena.iter().map(hits).sum::<u64>()
    }
}
