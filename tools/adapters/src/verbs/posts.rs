// SPDX-License-Identifier: BSD-2-Clause

//! Checks the local keys of the work that is posted to a device, for runtimes that have no adapter.
//!
//! `ibv_post_send` and its kin are inline, and call through the device's table of functions.

use std::{
    ffi::c_int,
    iter,
    mem::transmute,
    sync::atomic::{
        AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{
    substitutes,
    sys::{Device, IBV_SEND_INLINE, Piece, Queue, ReceiveWork, SendWork},
};
use crate::{
    ledger::{self, Stack, gate},
    policy::keys,
    process,
};

type Post = unsafe extern "C" fn(*const Queue, *mut ReceiveWork, *mut *mut ReceiveWork) -> c_int;

/// A driver has a function or two for each kind of work, and a process has few drivers.
const SLOTS: usize = 12;

/// The function that each of our [`post`]s stands for: those for receives, and those for sends.
static DRIVERS: [[AtomicUsize; SLOTS]; 2] = [const { [const { AtomicUsize::new(0) }; SLOTS] }; 2];

macro_rules! posts {
    ($($slot:literal)*) => { [[$(post::<0, $slot>),*], [$(post::<1, $slot>),*]] };
}

static POSTS: [[Post; SLOTS]; 2] = posts!(0 1 2 3 4 5 6 7 8 9 10 11);

/// Puts our functions in the device's table, if they are not there yet.
///
/// # Safety
///
/// The device is open.
pub(super) unsafe fn observe(device: *const Device) {
    // SAFETY: The caller vouches for it. Other threads only load these words.
    let entries = unsafe {
        [
            (&raw const (*device).post_recv, 0),
            (&raw const (*device).post_srq_recv, 0),
            (&raw const (*device).post_send, 1),
        ]
        .map(|(entry, kind)| (AtomicUsize::from_ptr(entry.cast_mut()), kind))
    };
    for (entry, kind) in entries {
        let real = entry.load(Relaxed);
        if real == 0 || POSTS[kind].iter().any(|ours| *ours as usize == real) {
            continue;
        }
        let take = |slot: &AtomicUsize| match slot.compare_exchange(0, real, Relaxed, Relaxed) {
            Ok(_) => true,
            Err(taken) => taken == real,
        };
        if let Some(slot) = DRIVERS[kind].iter().position(take) {
            // A thread that finds our function must find the driver's too.
            entry.store(POSTS[kind][slot] as usize, Release);
        }
    }
}

unsafe extern "C" fn post<const KIND: usize, const SLOT: usize>(
    queue: *const Queue,
    work: *mut ReceiveWork,
    refused: *mut *mut ReceiveWork,
) -> c_int {
    // SAFETY: `observe` stored the driver's function before it gave this one out, and these are our
    // caller's arguments.
    unsafe {
        let real = transmute::<usize, Post>(DRIVERS[KIND][SLOT].load(Acquire));
        match gate::is_open(Stack::Verbs) {
            true => real(queue, work, refused),
            false => checked_post(queue, work, refused, real, KIND == 1),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn checked_post(
    queue: *const Queue,
    first: *mut ReceiveWork,
    refused: *mut *mut ReceiveWork,
    real: Post,
    is_sending: bool,
) -> c_int {
    let mut renewed = Vec::new();
    // SAFETY: These are our caller's arguments: a live queue, and a list of work with its pieces,
    // which the driver has copied when it returns. A send starts as a receive does.
    unsafe {
        let device = (*queue).context.addr();
        let next = |work: &*mut ReceiveWork| Some((**work).next).filter(|it| !it.is_null());
        for work in iter::successors(Some(first).filter(|it| !it.is_null()), next) {
            // The CPU copies such data, and its keys mean nothing.
            if is_sending && (*work.cast::<SendWork>()).send_flags & IBV_SEND_INLINE != 0 {
                continue;
            }
            for index in 0..(*work).num_sge.max(0) as usize {
                let place = (*work).sg_list.add(index);
                if let Some(fresh) = check(device, *place) {
                    renewed.push((place, fresh));
                }
            }
        }
        let swap_all = |renewed: &mut [(*mut Piece, Piece)]| {
            for (place, piece) in renewed {
                place.swap(piece);
            }
        };
        swap_all(&mut renewed);
        let result = real(queue, first, refused);
        // Two requests can share a list of pieces.
        renewed.reverse();
        swap_all(&mut renewed);
        result
    }
}

/// Returns what to post in the piece's place, if anything.
fn check(device: usize, piece: Piece) -> Option<Piece> {
    let length = Some(piece.length as usize).filter(|length| *length > 0)?;
    let work = ledger::with(|ledger| ledger.examine_key(device, piece.lkey, piece.addr, length))?;
    let wants_renewal = work.finding.is_some() && work.is_renewable && !process::is_audited();
    if let Some(lkey) = wants_renewal.then(|| substitutes::key_for(&work)).flatten() {
        keys::count_renewal();
        return Some(Piece {
            addr: work.range.start as u64,
            lkey,
            ..piece
        });
    }
    keys::judge(work);
    None
}
