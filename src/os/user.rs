// SPDX-License-Identifier: GPL-2.0

//! Copies the header's structures to and from userspace.

use core::{mem::MaybeUninit, slice};

use kernel::{page::PAGE_SIZE, prelude::*, uaccess::UserSlice};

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
    u32,
    u64,
    uapi::ummunotify_batch,
    uapi::ummunotify_event,
    uapi::ummunotify_query,
    uapi::ummunotify_register_ioctl,
    uapi::ummunotify_setup,
    uapi::ummunotify_watch,
);

pub(crate) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: The bytes are those of `values`, and `Plain` says that all are initialised.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Fills `room`, which need not be zeroed first.
pub(crate) fn read_slice<T: Plain>(from: UserPtr, room: &mut [MaybeUninit<T>]) -> Result<&mut [T]> {
    let size = size_of_val(room);
    // SAFETY: The bytes are those of `room`, and may be uninitialised in both types.
    let bytes = unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), size) };
    UserSlice::new(from, size).reader().read_raw(bytes)?;
    // SAFETY: `read_raw` initialised every byte, and `Plain` says that any contents are valid.
    Ok(unsafe { slice::from_raw_parts_mut(room.as_mut_ptr().cast(), room.len()) })
}

pub(crate) fn write_slice<T: Plain>(to: UserPtr, values: &[T]) -> Result {
    let bytes = bytes_of(values);
    UserSlice::new(to, bytes.len()).writer().write_slice(bytes)
}

pub(crate) fn read<T: Plain>(from: UserPtr) -> Result<T> {
    let mut room = [MaybeUninit::uninit()];
    read_slice(from, &mut room)?.first().copied().ok_or(EFAULT)
}

pub(crate) fn write<T: Plain>(to: UserPtr, value: T) -> Result {
    write_slice(to, &[value])
}

/// Reads a structure that starts with its own size, by the rules of `copy_struct_from_user()`.
pub(crate) fn read_sized<T: Plain>(from: UserPtr) -> Result<T> {
    let value: T = read(from)?;
    let size = bytes_of(slice::from_ref(&value))
        .first_chunk()
        .ok_or(EINVAL)?;
    let size = u32::from_ne_bytes(*size) as usize;
    let excess = size.checked_sub(size_of::<T>()).ok_or(EINVAL)?;
    if size > PAGE_SIZE {
        return Err(E2BIG);
    }
    let mut unknown = UserSlice::new(from.wrapping_byte_add(size_of::<T>()), excess).reader();
    while !unknown.is_empty() {
        if unknown.read::<u8>()? != 0 {
            return Err(E2BIG);
        }
    }
    Ok(value)
}
