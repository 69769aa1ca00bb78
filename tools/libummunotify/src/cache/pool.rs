// SPDX-License-Identifier: BSD-2-Clause

//! Counted values that a thread can pick up without a lock.
//!
//! A slot is reused but not freed while its pool lives. So a thread that has an out-of-date pointer
//! to one may still try to count itself in. It then holds some live value, and checks which.

use std::{
    cell::UnsafeCell,
    ops::Deref,
    ptr::NonNull,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use crate::lock;

/// The low bits of a slot's state count references. The rest count hits, so that a hit needs only
/// one atomic operation.
const REFERENCES: u64 = (1 << 20) - 1;
const HIT: u64 = REFERENCES + 1;

/// Aligned, so that hits on different slots share no cache line.
#[repr(align(128))]
pub(super) struct Slot<T> {
    state: AtomicU64,
    /// Written only while there are no references, and `Some` while there are any.
    value: UnsafeCell<Option<T>>,
    pooled: bool,
}

// SAFETY: References share the value between threads, and any thread may take it out.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    fn allocate(pooled: bool) -> NonNull<Self> {
        NonNull::from(Box::leak(Box::new(Self {
            state: AtomicU64::new(0),
            value: UnsafeCell::new(None),
            pooled,
        })))
    }

    /// Takes a reference and counts a hit, unless the slot is empty or its count is full.
    #[inline]
    pub(super) fn hit(&self) -> Option<Counted<T>> {
        let count_in = |state: u64| {
            (1..REFERENCES)
                .contains(&(state & REFERENCES))
                .then(|| state.wrapping_add(HIT + 1))
        };
        self.state
            .fetch_update(Ordering::Acquire, Ordering::Relaxed, count_in)
            .ok()?;
        Some(Counted(NonNull::from(self)))
    }
}

/// A reference to the value in a slot. It must go back to [`Pool::release`], and must not outlive
/// the pool.
#[must_use]
pub(super) struct Counted<T>(pub(super) NonNull<Slot<T>>);

// SAFETY: As for `Arc`.
unsafe impl<T: Send + Sync> Send for Counted<T> {}
// SAFETY: As for `Arc`.
unsafe impl<T: Send + Sync> Sync for Counted<T> {}

impl<T> Counted<T> {
    /// A value outside any pool. Neither this nor its release takes a lock.
    pub(super) fn alone(value: T) -> Self {
        // SAFETY: The slot is new.
        unsafe { Self::fill(Slot::allocate(false), value, 1) }
    }

    /// # Safety
    ///
    /// The slot is live and empty, and nobody else fills it.
    unsafe fn fill(slot: NonNull<Slot<T>>, value: T, references: u64) -> Self {
        let this = Self(slot);
        // SAFETY: With no references, nobody reads the value.
        unsafe { *this.slot().value.get() = Some(value) };
        this.slot().state.fetch_add(references, Ordering::Release);
        this
    }

    #[inline]
    pub(super) fn slot(&self) -> &Slot<T> {
        // SAFETY: The pool keeps its slots, and a slot outside it lasts until its release.
        unsafe { self.0.as_ref() }
    }

    /// Takes back the hit that [`Slot::hit`] counted.
    pub(super) fn was_no_hit(&self) {
        self.slot().state.fetch_sub(HIT, Ordering::Relaxed);
    }

    pub(super) fn is_only_reference(&self) -> bool {
        self.slot().state.load(Ordering::Relaxed) & REFERENCES == 1
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: While this reference lasts, the value is there and is not written.
        unsafe { (*self.slot().value.get()).as_ref().unwrap_unchecked() }
    }
}

struct Slots<T> {
    all: Vec<NonNull<Slot<T>>>,
    empty: Vec<NonNull<Slot<T>>>,
}

// SAFETY: It owns the slots, which any thread may use or free.
unsafe impl<T: Send + Sync> Send for Slots<T> {}

pub(super) struct Pool<T>(Mutex<Slots<T>>);

impl<T> Pool<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Slots {
            all: Vec::new(),
            empty: Vec::new(),
        }))
    }

    /// Returns two references: one for an index, and one for whoever asked.
    pub(super) fn insert(&self, value: T) -> [Counted<T>; 2] {
        let mut slots = lock(&self.0);
        let slot = slots.empty.pop().unwrap_or_else(|| {
            let slot = Slot::allocate(true);
            slots.all.push(slot);
            slot
        });
        // SAFETY: The slot is new, or we took it off the list of empty ones.
        [unsafe { Counted::fill(slot, value, 2) }, Counted(slot)]
    }

    /// Ends a reference. If that was the last, the caller must pass the result to `reclaim`, or
    /// forget it and leak the value.
    #[inline]
    pub(super) fn release(reference: Counted<T>) -> Option<Unreferenced<T>> {
        let before = reference.slot().state.fetch_sub(1, Ordering::AcqRel);
        (before & REFERENCES == 1).then_some(Unreferenced(reference))
    }

    /// Takes the value out of a slot of this pool, or of none.
    pub(super) fn reclaim(&self, Unreferenced(last): Unreferenced<T>) -> Option<T> {
        // SAFETY: No reference is left, and `hit` makes none from zero.
        let value = unsafe { (*last.slot().value.get()).take() };
        if last.slot().pooled {
            lock(&self.0).empty.push(last.0);
        } else {
            // SAFETY: `allocate` made this box, and only its one reference knew of it.
            drop(unsafe { Box::from_raw(last.0.as_ptr()) });
        }
        value
    }

    pub(super) fn hits(&self) -> u64 {
        let slots = lock(&self.0);
        // SAFETY: The pool keeps its slots.
        let all = slots.all.iter().map(|slot| unsafe { slot.as_ref() });
        all.map(|slot| slot.state.load(Ordering::Relaxed) / HIT)
            .sum()
    }
}

impl<T> Drop for Pool<T> {
    fn drop(&mut self) {
        for slot in lock(&self.0).all.drain(..) {
            // SAFETY: `allocate` made this box, and no reference outlives the pool.
            drop(unsafe { Box::from_raw(slot.as_ptr()) });
        }
    }
}

/// A slot whose last reference has ended. The value is still there.
pub(super) struct Unreferenced<T>(Counted<T>);

impl<T> Deref for Unreferenced<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
