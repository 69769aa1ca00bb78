// SPDX-License-Identifier: GPL-2.0

//! A structure that has grown since its first release, as none of the header's has yet.

use crate::os::{
    USER,
    error::{E2BIG, EINVAL, Result},
    user::{Extensible, Plain, bytes_of, read_sized, write_sized},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
struct Grown {
    size: u32,
    old: u32,
    new: u32,
}

// SAFETY: Three integers of one size.
unsafe impl Plain for Grown {}

impl Extensible for Grown {
    const FIRST_SIZE: usize = 8;
}

/// The caller's memory ends with `words`.
fn read(words: &[u32]) -> Result<Grown> {
    USER.set(bytes_of(words).to_vec());
    read_sized(0)
}

fn reply(request: Grown) -> Vec<u8> {
    write_sized(
        0,
        Grown {
            old: 5,
            new: 6,
            ..request
        },
    )
    .unwrap();
    USER.take()
}

#[test]
fn older_caller_gives_zero_for_what_it_lacks_and_gets_only_what_it_has() {
    let request = read(&[8, 1]).unwrap();
    assert_eq!((request.old, request.new), (1, 0));
    assert_eq!(reply(request), bytes_of(&[8u32, 5]));
    assert_eq!(reply(read(&[8, 1, 99]).unwrap()), bytes_of(&[8u32, 5, 99]));
}

#[test]
fn newer_caller_is_served_if_it_asks_for_nothing_newer() {
    let request = read(&[16, 1, 2, 0]).unwrap();
    assert_eq!((request.old, request.new), (1, 2));
    assert_eq!(reply(request), bytes_of(&[16u32, 5, 6, 0]));
    assert_eq!(read(&[16, 1, 2, 3]), Err(E2BIG));
}

#[test]
fn size_that_was_never_released_is_refused() {
    assert_eq!(read(&[4]), Err(EINVAL));
    assert_eq!(read(&[4, 1, 2]), Err(EINVAL));
}
