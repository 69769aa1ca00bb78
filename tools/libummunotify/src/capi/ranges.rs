// SPDX-License-Identifier: BSD-2-Clause

//! Ranges, and finding the one that an event names.

use std::{collections::HashMap, ffi::c_void, mem::MaybeUninit, ptr::NonNull, sync::Arc};

use foldhash::fast::FixedState;

use crate::{
    monitor::{Watch, lineage},
    sync::Mutex,
};

/// A watched range.
pub struct ummunotify_range {
    pub(super) watch: Watch,
    pub(super) context: *mut c_void,
    pub(super) ranges: Arc<Mutex<Ranges>>,
}

type Room = NonNull<MaybeUninit<ummunotify_range>>;

/// Owns the memory of one monitor's ranges.
///
/// A watch that takes the place of the one last ended has its lineage, and so takes over its memory
/// and its entry here too.
///
/// # Invariants
///
/// Each room is a box. Each but the `vacant` one holds a range, whose watch has that lineage.
#[derive(Default)]
pub(super) struct Ranges {
    by_lineage: HashMap<u64, Room, FixedState>,
    vacant: Option<(u64, Room)>,
}

// SAFETY: A range's watch may be used from any thread, and its context is only handed back to C.
unsafe impl Send for Ranges {}

impl Ranges {
    #[inline]
    pub(super) fn insert(&mut self, range: ummunotify_range) -> *mut ummunotify_range {
        let key = lineage(range.watch.id());
        let room = match self.vacant.take_if(|(vacant, _)| *vacant == key) {
            Some((_, room)) => room,
            None => {
                let room = NonNull::from(Box::leak(Box::new_uninit()));
                self.by_lineage.insert(key, room);
                room
            }
        };
        // SAFETY: The room is empty, and so nobody else is using it.
        unsafe { room.write(MaybeUninit::new(range)) };
        room.cast().as_ptr()
    }

    /// # Safety
    ///
    /// `room` came from [`Self::insert`], and the range with `id` has been moved out of it.
    #[inline]
    pub(super) unsafe fn vacate(&mut self, id: u64, room: NonNull<ummunotify_range>) {
        self.free_vacant();
        self.vacant = Some((lineage(id), room.cast()));
    }

    #[inline]
    fn free_vacant(&mut self) {
        if let Some((key, room)) = self.vacant.take() {
            self.by_lineage.remove(&key);
            // SAFETY: By the invariants it is an empty box, which nothing names now.
            drop(unsafe { Box::from_raw(room.as_ptr()) });
        }
    }

    /// The pointer is the one that C has.
    pub(super) fn get(&self, id: u64) -> Option<(*mut ummunotify_range, &ummunotify_range)> {
        let room = *self.by_lineage.get(&lineage(id))?;
        if self.vacant.is_some_and(|(_, vacant)| vacant == room) {
            return None;
        }
        // SAFETY: By the invariants it holds a range, until `vacate` borrows us.
        let range = unsafe { room.as_ref().assume_init_ref() };
        (range.watch.id() == id).then_some((room.cast().as_ptr(), range))
    }
}

impl Drop for Ranges {
    /// Each range shares us, so none is left.
    fn drop(&mut self) {
        self.free_vacant();
    }
}
