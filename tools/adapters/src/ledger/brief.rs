// SPDX-License-Identifier: BSD-2-Clause

//! Keeps a mapping that hits in UCX's cache, and ends before anything happens, out of the ledger.
//!
//! Such a mapping leaves a note, which its end takes back. Whoever locks the ledger first turns all
//! notes into holds. That is as good as a hold from the start if its registration is observed
//! already, since the ledger has not changed in between.

use std::{
    ops::Range,
    sync::atomic::{
        AtomicBool, AtomicU32, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{gate, stack::Stack};
use crate::process::lock::PerProcess;

const NOTES: usize = 64;
const BLOCKS: usize = 512;
const BLOCK_SIZE: usize = 1 << 20;

/// In the place of a handle.
const FREE: usize = 0;
const BUSY: usize = 1;

#[repr(align(32))]
struct Note {
    handle: AtomicUsize,
    start: AtomicUsize,
    length: AtomicUsize,
}

#[repr(C)]
struct Board {
    notes: [Note; NOTES],
    may_have_notes: AtomicBool,
    /// How many of UCX's registrations that are not observed lie in each block of addresses.
    unobserved: [AtomicU32; BLOCKS],
}

// SAFETY: Zeroes are an empty board.
static BOARD: PerProcess<Board> = unsafe { PerProcess::new() };

#[inline(always)]
fn note_for(handle: usize) -> &'static Note {
    // A handle is the address of an object of some hundred bytes.
    &BOARD.for_reading().notes[handle / align_of::<Note>() % NOTES]
}

/// Returns false if the ledger has to be told at once.
#[inline(always)]
pub(crate) fn note_mapping(handle: usize, start: usize, length: usize) -> bool {
    let (board, note) = (BOARD.for_reading(), note_for(handle));
    let claim = || note.handle.compare_exchange(FREE, BUSY, Acquire, Relaxed);
    let is_noted =
        board.unobserved[start / BLOCK_SIZE % BLOCKS].load(Relaxed) == 0 && claim().is_ok();
    if is_noted {
        note.start.store(start, Relaxed);
        note.length.store(length, Relaxed);
        note.handle.store(handle, Release);
        board.may_have_notes.store(true, Release);
    }
    is_noted
}

/// Returns false if the ledger has to be told.
#[inline(always)]
pub(crate) fn take_back(handle: usize) -> bool {
    let slot = &note_for(handle).handle;
    let free = || slot.compare_exchange(handle, FREE, Release, Relaxed);
    gate::is_open(Stack::Ucx) && free().is_ok()
}

/// Call this with the ledger locked. It passes on each handle and its range.
#[inline]
pub(super) fn take_all(mut take: impl FnMut(usize, Range<usize>)) {
    let board = BOARD.for_writing();
    if !board.may_have_notes.load(Relaxed) || !board.may_have_notes.swap(false, Acquire) {
        return;
    }
    for note in &board.notes {
        let handle = note.handle.load(Relaxed);
        let claim = || note.handle.compare_exchange(handle, BUSY, Acquire, Relaxed);
        if handle > BUSY && claim().is_ok() {
            let (start, length) = (note.start.load(Relaxed), note.length.load(Relaxed));
            note.handle.store(FREE, Release);
            take(handle, start..start.saturating_add(length));
        }
    }
}

pub(super) fn count_unobserved(stack: Stack, range: &Range<usize>, more: i32) {
    if stack == Stack::Ucx {
        for block in (range.start / BLOCK_SIZE..range.end.div_ceil(BLOCK_SIZE)).take(BLOCKS) {
            BOARD.for_writing().unobserved[block % BLOCKS].fetch_add(more as u32, Relaxed);
        }
    }
}
