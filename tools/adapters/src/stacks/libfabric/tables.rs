// SPDX-License-Identifier: BSD-2-Clause

//! Puts tables of operations of our own in the place of libfabric's.

use std::{
    cell::UnsafeCell,
    mem::{transmute_copy, zeroed},
};

use crate::process::table::Table;

/// Room for a [`Wrapped`] of any table.
type Words = [usize; 32];

/// libfabric takes its tables as mutable.
struct Stored(UnsafeCell<Words>);

// SAFETY: Nothing writes to a table of operations.
unsafe impl Sync for Stored {}

/// Objects that had the same table share its copy, so these are few, and are never freed.
static COPIES: Table<Stored> = Table::new();

/// A changed copy of a table, through which the original can be found.
#[repr(C)]
struct Wrapped<T> {
    table: T,
    original: T,
}

#[repr(C)]
struct Padded<T>(T, Words);

/// Puts a changed copy in the place of a table, and says whether it could. The copy's `size` is the
/// smaller of the original's and `T`'s, so that no caller looks for an operation that it lacks.
///
/// # Safety
///
/// `T` is one of libfabric's tables: a `usize` that holds its size, and then optional functions.
/// `*table` is null or a live one, of any release.
pub(super) unsafe fn wrap<T: Copy>(table: &mut *mut T, change: impl FnOnce(T) -> T) -> bool {
    const { assert!(size_of::<Wrapped<T>>() <= size_of::<Words>()) };
    if table.is_null() {
        return false;
    }
    // Some providers give the same object each time.
    if COPIES.rows().any(|row| row.0.get().cast() == *table) {
        return true;
    }
    // SAFETY: Zeroes are a valid `T`. The original has as many bytes as its first word says, and
    // no more than those, or than a `T` holds, are copied. A `Wrapped` is words, and fits.
    let words = unsafe {
        let mut original: T = zeroed();
        let size = size_of::<T>().min(*table.cast::<usize>());
        (&raw mut original)
            .cast::<u8>()
            .copy_from(table.cast(), size);
        *(&raw mut original).cast::<usize>() = size;
        transmute_copy::<_, Words>(&Padded(
            Wrapped {
                table: change(original),
                original,
            },
            [0; 32],
        ))
    };
    // SAFETY: Nothing writes to a copy.
    let known = COPIES.rows().find(|row| unsafe { *row.0.get() } == words);
    let Some(row) = known.or_else(|| COPIES.insert(table.addr(), 0, Stored(words.into()))) else {
        return false;
    };
    *table = row.0.get().cast();
    true
}

/// # Safety
///
/// [`wrap`] made `table`.
#[inline(always)]
pub(super) unsafe fn original<T>(table: *mut T) -> &'static T {
    // SAFETY: It is the first field of a `Wrapped` that is never freed.
    unsafe { &(*table.cast::<Wrapped<T>>()).original }
}

#[cfg(test)]
mod tests {
    use super::{super::sys::fi_ops_mr, *};

    /// Wraps a table of so many words, and returns the words of the copy.
    fn wrapped(words: usize) -> [usize; 4] {
        let mut given = vec![7; words];
        given[0] = size_of_val(&given[..]);
        let mut table = given.as_mut_ptr().cast::<fi_ops_mr>();
        // SAFETY: The table starts with its size, and its functions are never called. The copy is
        // a live `fi_ops_mr`.
        unsafe {
            wrap(&mut table, |table| table);
            std::mem::transmute(*table)
        }
    }

    #[test]
    fn a_newer_table_claims_only_what_was_copied() {
        assert_eq!(wrapped(6), [32, 7, 7, 7]);
    }

    #[test]
    fn a_table_is_wrapped_only_once() {
        let mut given = [32, 7, 8, 9_usize];
        let mut table = given.as_mut_ptr().cast::<fi_ops_mr>();
        // SAFETY: The table starts with its size, and its functions are never called.
        unsafe {
            wrap(&mut table, |table| fi_ops_mr { reg: None, ..table });
            wrap(&mut table, |table| fi_ops_mr { reg: None, ..table });
            assert!(original(table).reg.is_some());
        }
    }

    #[test]
    fn an_older_table_is_not_read_past_its_end() {
        assert_eq!(wrapped(2), [16, 7, 0, 0]);
    }
}
