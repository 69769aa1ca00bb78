// SPDX-License-Identifier: BSD-2-Clause

//! A small map from addresses that takes no lock, so that a fork child can use it.

use std::{
    iter,
    ptr::{from_ref, null_mut},
    sync::atomic::{
        AtomicPtr, AtomicUsize,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

/// Keys that are no object's address.
const FREE: usize = 0;
const TAKEN: usize = 1;

struct Slot<T> {
    key: AtomicUsize,
    value: AtomicPtr<T>,
    next: AtomicPtr<Slot<T>>,
}

/// A key is the address of a live object, and is not inserted or removed while it is looked up.
///
/// # Invariants
///
/// `first` and each `next` are null or a slot that is never freed. Each `value` is a `&'static T`.
pub(crate) struct Table<T> {
    first: AtomicPtr<Slot<T>>,
}

impl<T: Sync + 'static> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            first: AtomicPtr::new(null_mut()),
        }
    }

    #[inline]
    fn slots(&self) -> impl Iterator<Item = &'static Slot<T>> {
        // SAFETY: By the invariants.
        let follow = |link: &AtomicPtr<Slot<T>>| unsafe { link.load(Acquire).as_ref() };
        iter::successors(follow(&self.first), move |slot| follow(&slot.next))
    }

    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &'static T)> {
        self.slots().filter_map(|slot| {
            let key = slot.key.load(Acquire);
            // SAFETY: By the invariants.
            (key > TAKEN).then(|| (key, unsafe { &*slot.value.load(Acquire) }))
        })
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &'static T> {
        self.entries().map(|(_, value)| value)
    }

    #[inline]
    pub(crate) fn get(&self, key: usize) -> Option<&'static T> {
        self.entries()
            .find_map(|(found, value)| (found == key).then_some(value))
    }

    pub(crate) fn insert(&self, key: usize, value: &'static T) {
        self.remove(key);
        let value = from_ref(value).cast_mut();
        let take = |slot: &&Slot<T>| {
            slot.key
                .compare_exchange(FREE, TAKEN, Acquire, Relaxed)
                .is_ok()
        };
        if let Some(slot) = self.slots().find(take) {
            slot.value.store(value, Release);
            return slot.key.store(key, Release);
        }
        let slot: &Slot<T> = Box::leak(Box::new(Slot {
            key: key.into(),
            value: value.into(),
            next: AtomicPtr::default(),
        }));
        let _ = self.first.fetch_update(AcqRel, Acquire, |first| {
            slot.next.store(first, Relaxed);
            Some(from_ref(slot).cast_mut())
        });
    }

    /// Keeps a value for good, under its own address.
    pub(crate) fn push(&self, value: T) -> &'static T {
        let value = Box::leak(Box::new(value));
        self.insert(from_ref(value).addr(), value);
        value
    }

    pub(crate) fn remove(&self, key: usize) {
        for slot in self.slots().filter(|_| key > TAKEN) {
            let _ = slot.key.compare_exchange(key, FREE, Release, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_and_go_without_the_table_growing() {
        let table = Table::new();
        table.insert(8, &'a');
        for key in 16..1000 {
            table.insert(key, &'b');
            table.insert(key, &'c');
            assert_eq!((table.get(8), table.get(key)), (Some(&'a'), Some(&'c')));
            table.remove(key);
            assert_eq!(table.get(key), None);
        }
        assert_eq!(table.slots().count(), 2);
    }
}
