// SPDX-License-Identifier: BSD-2-Clause

//! Where the program called the stack.

use std::{ffi::c_int, ptr::null_mut};

use crate::loader::Library;

/// How the names of the libraries that make up MPI stacks begin.
const PREFIXES: [&str; 10] = [
    "libmpi",
    "libopen-",
    "libmca_",
    "mca_",
    "libucp",
    "libuct",
    "libucs",
    "libucc",
    "libfabric",
    "libhcoll",
];

fn is_part_of_a_stack(library: &Library) -> bool {
    let name = library.file_name();
    name.ends_with(b"-fi.so") || PREFIXES.iter().any(|it| name.starts_with(it.as_bytes()))
}

/// As `FILE+0xADDRESS`, which `addr2line -e FILE ADDRESS` turns into a line.
pub(super) fn find() -> String {
    let mut returns = [null_mut(); 48];
    // SAFETY: It fills in no more than the array holds. The first call loads libgcc_s.
    unsafe { libc::backtrace(returns.as_mut_ptr(), returns.len() as c_int) };
    let frame = |address: usize| {
        Library::containing(address)
            .filter(|it| !it.is_ours())
            .map(|it| (it, address))
    };
    let frames: Vec<_> = returns
        .into_iter()
        .filter_map(|it| frame(it.addr()))
        .collect();
    let outermost = frames.iter().rposition(|(it, _)| is_part_of_a_stack(it));
    let site = frames.get(outermost.map_or(0, |index| index + 1));
    // A return address is that of the instruction after the call.
    site.or(frames.last())
        .map_or("unknown".into(), |(library, address)| {
            library.locate(address - 1)
        })
}
