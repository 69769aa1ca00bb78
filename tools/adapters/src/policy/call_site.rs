// SPDX-License-Identifier: BSD-2-Clause

//! Where the program called the stack.

use std::ffi::{c_int, c_void};

use arrayvec::ArrayVec;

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

type Returns = ArrayVec<usize, 48>;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        returns: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// glibc's `backtrace` would load a library, and so use the program's heap.
fn return_addresses() -> Returns {
    unsafe extern "C" fn visit(frame: *mut c_void, returns: *mut c_void) -> c_int {
        // SAFETY: The unwinder gives a live frame, and passes on the array below.
        let (returns, address) = unsafe { (&mut *returns.cast::<Returns>(), _Unwind_GetIP(frame)) };
        returns.try_push(address).is_err().into()
    }
    let mut returns = Returns::new();
    // SAFETY: `visit` takes the array, and ends the walk when that is full.
    unsafe { _Unwind_Backtrace(visit, (&raw mut returns).cast()) };
    returns
}

fn is_part_of_a_stack(library: &Library) -> bool {
    let name = library.file_name();
    name.ends_with(b"-fi.so") || PREFIXES.iter().any(|it| name.starts_with(it.as_bytes()))
}

/// As `FILE+0xADDRESS`, which `addr2line -e FILE ADDRESS` turns into a line.
pub(super) fn find() -> String {
    let frame = |address: usize| {
        Library::containing(address)
            .filter(|it| !it.is_ours())
            .map(|it| (it, address))
    };
    let frames: Vec<_> = return_addresses().into_iter().filter_map(frame).collect();
    let outermost = frames.iter().rposition(|(it, _)| is_part_of_a_stack(it));
    let site = frames.get(outermost.map_or(0, |index| index + 1));
    // A return address is that of the instruction after the call.
    site.or(frames.last())
        .map_or("unknown".into(), |(library, address)| {
            library.locate(address - 1)
        })
}
