// SPDX-License-Identifier: GPL-2.0

//! Copies the header's structures to and from userspace. Addresses here are the caller's.

use core::{mem::MaybeUninit, slice};

use super::{
    backend::{copy_from_user, copy_to_user, PAGE_SIZE},
    error::{Result, E2BIG, EFAULT, EINVAL},
};
use crate::uapi;

/// A type that is only its bytes.
///
/// # Safety
///
/// The type has no padding and no interior mutability, and every bit pattern is a valid value.
pub(crate) unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($name:ty),* $(,)?) => {
        // SAFETY: Each is an integer or a `repr(C)` structure of integers. `selftests/abi.c`
        // checks every offset and size, which leave no room for padding.
        $(unsafe impl Plain for $name {})*
    };
}

plain!(
    u8,
    u32,
    u64,
    uapi::ummunotify_batch,
    uapi::ummunotify_compare,
    uapi::ummunotify_counts,
    uapi::ummunotify_event,
    uapi::ummunotify_query,
    uapi::ummunotify_recheck,
    uapi::ummunotify_register_ioctl,
    uapi::ummunotify_rewatch,
    uapi::ummunotify_seal,
    uapi::ummunotify_setup,
    uapi::ummunotify_watch,
);

/// A structure that starts with its own size as a `u32`, so that a later release can add fields.
pub(crate) trait Extensible: Plain + Default {
    /// Its size when it was first released. This never changes.
    const FIRST_SIZE: usize;
}

macro_rules! first_sizes {
    ($($name:ident: $size:literal,)*) => {$(
        impl Extensible for uapi::$name {
            const FIRST_SIZE: usize = $size;
        }
    )*};
}

first_sizes! {
    ummunotify_batch: 32,
    ummunotify_compare: 32,
    ummunotify_counts: 112,
    ummunotify_query: 56,
    ummunotify_recheck: 24,
    ummunotify_rewatch: 48,
    ummunotify_seal: 16,
    ummunotify_setup: 64,
}

pub(crate) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: The bytes are those of `values`, and `Plain` says that all are initialised.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Fills `room`, which need not be zeroed first.
pub(crate) fn read_slice<T: Plain>(from: usize, room: &mut [MaybeUninit<T>]) -> Result<&mut [T]> {
    let size = size_of_val(room);
    // SAFETY: The bytes are those of `room`, and may be uninitialised in both types.
    let bytes = unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), size) };
    copy_from_user(bytes, from)?;
    // SAFETY: The copy initialised every byte, and `Plain` says that any contents are valid.
    Ok(unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), room.len()) })
}

pub(crate) fn write_slice<T: Plain>(to: usize, values: &[T]) -> Result {
    copy_to_user(to, bytes_of(values))
}

pub(crate) fn read<T: Plain>(from: usize) -> Result<T> {
    let mut room = [MaybeUninit::uninit()];
    read_slice(from, &mut room)?.first().copied().ok_or(EFAULT)
}

pub(crate) fn write<T: Plain>(to: usize, value: T) -> Result {
    write_slice(to, &[value])
}

/// Overwrites the bytes `start..end` of `value` from the user's copy at `from`.
fn read_part<T: Plain>(from: usize, value: &mut T, start: usize, end: usize) -> Result {
    // SAFETY: The bytes are those of `value`. `copy_from_user` stores only initialised ones, even
    // when it fails, and `Plain` says that any of those are valid.
    let bytes = unsafe { slice::from_raw_parts_mut((&raw mut *value).cast(), size_of::<T>()) };
    copy_from_user(
        bytes.get_mut(start..end).ok_or(EINVAL)?,
        from.wrapping_add(start),
    )
}

fn stated_size<T: Extensible>(value: &T) -> usize {
    let size = bytes_of(slice::from_ref(value)).first_chunk();
    size.map_or(0, |size| u32::from_ne_bytes(*size) as usize)
}

/// Reads a structure as `copy_struct_from_user()` does. Fields that an older caller lacks are zero,
/// and those that only a newer caller has must be zero.
pub(crate) fn read_sized<T: Extensible>(from: usize) -> Result<T> {
    let mut value = T::default();
    // Every right caller has this much, so the size needs no copy of its own.
    if let Err(error) = read_part(from, &mut value, 0, T::FIRST_SIZE) {
        let too_short = (read::<u32>(from)? as usize) < T::FIRST_SIZE;
        return Err(if too_short { EINVAL } else { error });
    }
    let size = stated_size(&value);
    if size < T::FIRST_SIZE {
        return Err(EINVAL);
    }
    if size > PAGE_SIZE {
        return Err(E2BIG);
    }
    let known = size.min(size_of::<T>());
    if known > T::FIRST_SIZE {
        read_part(from, &mut value, T::FIRST_SIZE, known)?;
    }
    for offset in known..size {
        if read::<u8>(from.wrapping_add(offset))? != 0 {
            return Err(E2BIG);
        }
    }
    Ok(value)
}

/// Writes as much of `value` as its size says that the caller has.
pub(crate) fn write_sized<T: Extensible>(to: usize, value: T) -> Result {
    let bytes = bytes_of(slice::from_ref(&value));
    copy_to_user(to, bytes.get(..stated_size(&value)).unwrap_or(bytes))
}
