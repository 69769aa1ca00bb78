// SPDX-License-Identifier: BSD-2-Clause

//! Stands in for the functions that make, use and end MPI's windows, to guard their memory.
//!
//! Every argument of theirs is passed as a word, in each MPI. A window is an integer in MPICH and a
//! pointer in Open MPI, and the low 32 bits of either will do as its name.

use std::{collections::BTreeMap, ffi::c_int, ops::RangeInclusive, sync::Mutex};

use crate::{
    core::{
        held::{self, Holder, Mark},
        locking::lock,
        symbols::symbols,
    },
    stacks::ADAPTERS,
};

const MPI_SUCCESS: c_int = 0;
/// `MPI_ERR_OTHER` in MPICH, and an error in any MPI.
const NO_MPI: c_int = 15;

/// A window, and where a piece of its memory starts.
type Piece = (u32, usize);

static PIECES: Mutex<BTreeMap<Piece, Mark>> = Mutex::new(BTreeMap::new());

fn whole(window: u32) -> RangeInclusive<Piece> {
    (window, 0)..=(window, usize::MAX)
}

/// Runs a call that gives a window memory. After a success, `piece` tells which.
fn attach(size: usize, call: impl FnOnce() -> c_int, piece: impl FnOnce() -> Piece) -> c_int {
    let result = held::on_behalf(call);
    if result == MPI_SUCCESS {
        let (window, start) = piece();
        let mark = Mark::of(start, size);
        if held::hold(mark, start..start.saturating_add(size), Holder::Window) {
            let replaced = lock(&PIECES).insert((window, start), mark);
            replaced.into_iter().for_each(held::let_go);
        }
    }
    result
}

fn detach(pieces: RangeInclusive<Piece>) {
    let mut known = lock(&PIECES);
    while let Some((&piece, &mark)) = known.range(pieces.clone()).next() {
        known.remove(&piece);
        held::let_go(mark);
    }
}

fn using(window: usize, call: impl FnOnce() -> c_int) -> c_int {
    if !held::is_calm() {
        let known = lock(&PIECES);
        let pieces = known.range(whole(window as u32));
        pieces.for_each(|(_, mark)| held::before_use(*mark));
    }
    ADAPTERS.iter().for_each(|it| it.before_window_use());
    call()
}

/// Defines each function under its two names. A profiler goes from the first to the second, and the
/// Fortran bindings may call either. In the body, `call()` calls the real one.
macro_rules! stand_in {
    ($($name:ident $profiled:ident $arguments:tt |$call:ident| $body:expr;)*) => {$(
        stand_in!(@one $name $arguments $call $body);
        stand_in!(@one $profiled $arguments $call $body);
    )*};
    (@one $name:ident ($($argument:ident),*) $call:ident $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> c_int {
            type Real = unsafe extern "C" fn($($argument: usize),*) -> c_int;
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            symbols! { unsafe { REAL: Real = "libmpi", name_of(NAME); } }
            let Some(real) = REAL.get_next() else {
                return NO_MPI;
            };
            // SAFETY: These are our caller's arguments.
            let $call = || unsafe { real($($argument),*) };
            $body
        }
    };
}

const fn name_of(bytes: &'static [u8]) -> &'static std::ffi::CStr {
    match std::ffi::CStr::from_bytes_with_nul(bytes) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

/// # Safety
///
/// `address` is null, or that of a `T`.
unsafe fn read<T: Default + Copy>(address: usize) -> T {
    // SAFETY: The caller vouches for it.
    unsafe { (address as *const T).as_ref() }
        .copied()
        .unwrap_or_default()
}

stand_in! {
    MPI_Win_create PMPI_Win_create (base, size, unit, info, group, window) |call|
        // SAFETY: A success has stored the window.
        attach(size, call, || (unsafe { read(window) }, base));
    MPI_Win_create_c PMPI_Win_create_c (base, size, unit, info, group, window) |call|
        // SAFETY: A success has stored the window.
        attach(size, call, || (unsafe { read(window) }, base));
    MPI_Win_allocate PMPI_Win_allocate (size, unit, info, group, base, window) |call|
        // SAFETY: A success has stored the window and its base.
        attach(size, call, || unsafe { (read(window), read(base)) });
    MPI_Win_allocate_c PMPI_Win_allocate_c (size, unit, info, group, base, window) |call|
        // SAFETY: A success has stored the window and its base.
        attach(size, call, || unsafe { (read(window), read(base)) });
    MPI_Win_attach PMPI_Win_attach (window, base, size) |call|
        attach(size, call, || (window as u32, base));

    MPI_Win_detach PMPI_Win_detach (window, base) |call| {
        detach((window as u32, base)..=(window as u32, base));
        call()
    };
    MPI_Win_free PMPI_Win_free (window) |call| {
        // SAFETY: Our caller passes the address of a window.
        detach(whole(unsafe { read(window) }));
        call()
    };
    MPI_Finalize PMPI_Finalize () |call| {
        detach((0, 0)..=(u32::MAX, usize::MAX));
        call()
    };

    MPI_Win_fence PMPI_Win_fence (mode, window) |call| using(window, call);
    MPI_Win_post PMPI_Win_post (group, mode, window) |call| using(window, call);
    MPI_Win_wait PMPI_Win_wait (window) |call| using(window, call);
    MPI_Win_lock PMPI_Win_lock (kind, rank, mode, window) |call| using(window, call);
    MPI_Win_lock_all PMPI_Win_lock_all (mode, window) |call| using(window, call);
    MPI_Win_sync PMPI_Win_sync (window) |call| using(window, call);
}
