// SPDX-License-Identifier: GPL-2.0

//! Watches on their way into or out of a file.

use core::mem::ManuallyDrop;

use super::{limits::Quota, queue::Queue, seals::Seal, tables::Tables, walk::STEP, watch::Watch};
use crate::{
    os::{
        error::{Result, ENOENT, ENOSPC},
        index::Item,
        map::Map,
        Arc, SetOnce,
    },
    protocol::event::Span,
};

/// Up to [`STEP`] watches that are in no queue, with what they hold of their user's quota and of
/// their file's status table. Dropping it frees them, and only then gives those back. That may
/// sleep.
///
/// Every watch is made in one and freed by one, so nothing else counts watches against the quota.
pub(super) struct Handful<'a> {
    /// Those from `len` on are empty, so `drop` need not look at them.
    items: ManuallyDrop<[Option<Item<Watch>>; STEP]>,
    len: usize,
    /// Those of watches that were taken from a queue.
    seals: Map<Seal>,
    quota: &'a Quota,
    /// Empty until `SETUP`, which may come while a caller is already removing watches.
    tables: &'a SetOnce<Arc<Tables>>,
}

impl<'a> Handful<'a> {
    #[inline(always)]
    pub(super) fn new(quota: &'a Quota, tables: &'a SetOnce<Arc<Tables>>) -> Self {
        Self {
            items: ManuallyDrop::new([const { None }; STEP]),
            len: 0,
            seals: Map::new(),
            quota,
            tables,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Makes a watch. On failure its status slot is still the caller's.
    #[inline(always)]
    pub(super) fn make(&mut self, cookie: u64, span: Span, watch: Watch) -> Result {
        let room = self.items.get_mut(self.len).ok_or(ENOSPC)?;
        *room = Some(self.quota.pay(1, || Item::new(cookie, span, watch))?);
        self.len += 1;
        Ok(())
    }

    /// Moves the watches into the queue until one is refused, and counts them in `done`.
    #[inline(always)]
    pub(super) fn put_into(&mut self, queue: &mut Queue<'_>, done: &mut u32) -> Result {
        for item in self.items.iter_mut().take(self.len) {
            queue.add(item)?;
            *done += 1;
        }
        self.len = 0;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn take_from(&mut self, queue: &mut Queue<'_>, cookie: u64) -> Result {
        let room = self.items.get_mut(self.len).ok_or(ENOSPC)?;
        *room = Some(queue.remove(cookie).ok_or(ENOENT)?);
        self.len += 1;
        if let Some(seal) = queue.outbox().seals.remove(cookie) {
            // A handful is filled in one hold of the lock, so its cookies differ.
            let _ = self.seals.insert(seal);
        }
        Ok(())
    }
}

impl Drop for Handful<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        let table = self.tables.as_ref().map(|tables| &tables.status);
        let mut status = table.map(|table| (table, table.free_slots.lock()));
        let mut freed = 0;
        for mut item in self
            .items
            .iter_mut()
            .take(self.len)
            .filter_map(Option::take)
        {
            if let (Some((table, free)), Some(slot)) = (&mut status, item.value().status_slot()) {
                table.give_slot(free, slot);
            }
            freed += 1;
        }
        self.quota.give(freed);
    }
}
