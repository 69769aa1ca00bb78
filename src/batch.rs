// SPDX-License-Identifier: GPL-2.0

//! `WATCH` and `UNWATCH`.
//!
//! They go through the array a chunk at a time, which shares the cost of the user copies and the
//! locks. A watch is made in full, and its token copied out, before it goes live, so a failure
//! never has to take a live watch back.

use core::mem::{offset_of, MaybeUninit};

use kernel::{mm::MmWithUser, prelude::*, task::might_sleep};

use crate::{
    file::OpenFile,
    ioctl::WATCH_FLAGS,
    os::{
        index::Item,
        mm::fatal_signal_pending,
        user::{self, Plain},
    },
    protocol::{event::Kind, status::FreeSlots},
    tables::Tables,
    uapi::{self, ummunotify_batch, ummunotify_watch},
    watch::{user_span, Watch, MAX_FILE_WATCHES},
};

const CHUNK: usize = 16;

/// Watches that are counted against the user's quota, and are not in the queue.
type Items = [Option<Item<Watch>>];

impl OpenFile {
    pub(crate) fn watch(&self, mm: &MmWithUser, argument: UserPtr) -> Result {
        run_batch(argument, |entries: &mut [ummunotify_watch], at, done| {
            let tables = self.tables.as_ref().ok_or(ENXIO)?;
            let mut items = [const { None }; CHUNK];
            let mut made = 0;
            let mut free = tables.free_slots.lock();
            let stopped = entries
                .iter_mut()
                .zip(&mut items)
                .try_for_each(|(entry, item)| {
                    *item = Some(self.make_watch(mm, entry, tables, &mut free)?);
                    made += 1;
                    Ok(())
                });
            drop(free);

            let items = items.get_mut(..made).unwrap_or_default();
            user::write_slice(at, entries.get(..made).unwrap_or_default())
                .inspect_err(|_| self.discard(items))?;
            self.add_watches(items, done).and(stopped)
        })
    }

    pub(crate) fn unwatch(&self, argument: UserPtr) -> Result {
        run_batch(argument, |cookies: &mut [u64], _, done| {
            let mut items = [const { None }; CHUNK];
            let items = items.get_mut(..cookies.len()).unwrap_or_default();
            let mut queue = self.monitor.queue.lock();
            let stopped = cookies
                .iter()
                .zip(&mut *items)
                .try_for_each(|(cookie, item)| {
                    *item = Some(queue.remove(*cookie).ok_or(ENOENT)?);
                    *done += 1;
                    Ok(())
                });
            drop(queue);
            self.discard(items);
            stopped
        })
    }

    /// Makes the watch that `entry` asks for, and fills in the entry's outputs.
    fn make_watch(
        &self,
        mm: &MmWithUser,
        entry: &mut ummunotify_watch,
        tables: &Tables,
        free: &mut FreeSlots,
    ) -> Result<Item<Watch>> {
        if entry.flags & !WATCH_FLAGS != 0 || entry.end <= entry.start {
            return Err(EINVAL);
        }
        let span = user_span(mm, entry.start, entry.end - entry.start)?;
        let kind = match entry.flags & uapi::UMMUNOTIFY_WATCH_ONESHOT {
            0 => Kind::Extended,
            _ => Kind::OneShot,
        };
        let quota = &self.ticket.quotas.watches;
        quota.take(1)?;
        let slot = tables.take_slot(free).inspect_err(|_| quota.give(1))?;
        (entry.status_index, entry.token) = (slot, self.tokens.issue());
        Item::new(entry.cookie, span, Watch::new(kind, entry.token, slot)).inspect_err(|_| {
            tables.give_slot(free, slot);
            quota.give(1);
        })
    }

    /// Makes watches live, and counts them in `done`. From the first failure on it discards them.
    pub(crate) fn add_watches(&self, items: &mut Items, done: &mut u32) -> Result {
        let mut queue = self.monitor.queue.lock();
        let added = items.iter_mut().try_for_each(|item| {
            queue.add(item)?;
            *done += 1;
            Ok(())
        });
        drop(queue);
        added.inspect_err(|_| self.discard(items))
    }

    /// Frees watches, and gives back their status slots and their share of the quota.
    pub(crate) fn discard(&self, items: &mut Items) {
        let mut status = self
            .tables
            .as_ref()
            .map(|tables| (tables, tables.free_slots.lock()));
        let mut count = 0;
        for mut item in items.iter_mut().filter_map(Option::take) {
            if let (Some((tables, free)), Some(slot)) = (&mut status, item.value().status_slot()) {
                tables.give_slot(free, slot);
            }
            count += 1;
        }
        self.ticket.quotas.watches.give(count);
    }
}

/// Calls `apply` with each chunk of the array and its user address. `apply` adds the entries that
/// took effect to its last argument. It fails with `EFAULT` only if none did.
fn run_batch<T: Plain>(
    argument: UserPtr,
    apply: impl FnMut(&mut [T], UserPtr, &mut u32) -> Result,
) -> Result {
    let batch: ummunotify_batch = user::read_sized(argument)?;
    // Nothing may happen unless the caller can be told of it. Expecting success saves a copy.
    let done_at = argument.wrapping_byte_add(offset_of!(ummunotify_batch, done));
    user::write(done_at, batch.count)?;
    let mut done = 0;
    run_chunks(&batch, &mut done, apply).or_else(|error| user::write(done_at, done).and(Err(error)))
}

fn run_chunks<T: Plain>(
    batch: &ummunotify_batch,
    done: &mut u32,
    mut apply: impl FnMut(&mut [T], UserPtr, &mut u32) -> Result,
) -> Result {
    if batch.flags != 0 || batch.reserved != 0 || batch.entry_size as usize != size_of::<T>() {
        return Err(EINVAL);
    }
    if batch.count > MAX_FILE_WATCHES {
        return Err(E2BIG);
    }
    let array = UserPtr::from_addr(batch.entries as usize);
    let mut buffer = [const { MaybeUninit::uninit() }; CHUNK];
    let mut width = CHUNK;
    while *done < batch.count {
        if *done != 0 {
            might_sleep();
            if fatal_signal_pending() {
                return Err(EINTR);
            }
        }
        let count = width.min((batch.count - *done) as usize);
        let at = array.wrapping_byte_add(*done as usize * size_of::<T>());
        let chunk = user::read_slice(at, buffer.get_mut(..count).ok_or(EINVAL)?);
        match chunk.and_then(|chunk| apply(chunk, at, done)) {
            // Go on singly, to stop at the very entry that faults.
            Err(error) if error == EFAULT && count > 1 => width = 1,
            result => result?,
        }
    }
    Ok(())
}
