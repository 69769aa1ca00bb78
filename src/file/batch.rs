// SPDX-License-Identifier: GPL-2.0

//! The ioctls that take an array.
//!
//! They go through it a chunk at a time, which shares the cost of the user copies and the locks.

use core::mem::{offset_of, MaybeUninit};

use super::range::watch_request;
use crate::{
    engine::{walk::STEP, watch::MAX_FILE_WATCHES, watcher::Watcher},
    os::{
        error::{Result, E2BIG, EFAULT, EINTR, EINVAL},
        fatal_signal_pending,
        user::{self, Plain},
        yield_cpu,
    },
    uapi::{ummunotify_batch, ummunotify_watch},
};

pub(super) fn watch(watcher: &Watcher, argument: usize) -> Result {
    run_batch(argument, |entries: &mut [ummunotify_watch], at, done| {
        let note = |entry: &mut ummunotify_watch, slot, token| {
            (entry.status_index, entry.token) = (slot, token);
        };
        watcher.add(
            entries,
            |entry| watch_request(entry.cookie, entry.start, entry.end, entry.flags),
            note,
            |made| user::write_slice(at, made),
            done,
        )
    })
}

pub(super) fn unwatch(watcher: &Watcher, argument: usize) -> Result {
    run_batch(argument, |cookies, _, done| watcher.remove(cookies, done))
}

/// Calls `apply` with each chunk of the array and its user address. `apply` adds the entries that
/// took effect to its last argument. It fails with `EFAULT` only if none did.
fn run_batch<T: Plain>(
    argument: usize,
    apply: impl FnMut(&mut [T], usize, &mut u32) -> Result,
) -> Result {
    let batch: ummunotify_batch = user::read_sized(argument)?;
    // Nothing may happen unless the caller can be told of it. Expecting success saves a copy.
    let done_at = argument.wrapping_add(offset_of!(ummunotify_batch, done));
    user::write(done_at, batch.count)?;
    let mut done = 0;
    run_chunks(&batch, &mut done, apply).or_else(|error| user::write(done_at, done).and(Err(error)))
}

fn run_chunks<T: Plain>(
    batch: &ummunotify_batch,
    done: &mut u32,
    mut apply: impl FnMut(&mut [T], usize, &mut u32) -> Result,
) -> Result {
    if batch.flags != 0 || batch.reserved != 0 || batch.entry_size as usize != size_of::<T>() {
        return Err(EINVAL);
    }
    if batch.count > MAX_FILE_WATCHES {
        return Err(E2BIG);
    }
    let array = batch.entries as usize;
    let mut buffer = [const { MaybeUninit::uninit() }; STEP];
    let mut width = STEP;
    while *done < batch.count {
        if *done != 0 {
            yield_cpu();
            if fatal_signal_pending() {
                return Err(EINTR);
            }
        }
        let count = width.min((batch.count - *done) as usize);
        let at = array.wrapping_add(*done as usize * size_of::<T>());
        let chunk = user::read_slice(at, buffer.get_mut(..count).ok_or(EINVAL)?);
        match chunk.and_then(|chunk| apply(chunk, at, done)) {
            // Go on singly, to stop at the very entry that faults.
            Err(error) if error == EFAULT && count > 1 => width = 1,
            result => result?,
        }
    }
    Ok(())
}
