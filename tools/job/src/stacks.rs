// SPDX-License-Identifier: BSD-2-Clause

//! The stacks that have an adapter. The adapters and `ummunotify check` both judge by this.

use std::{
    ffi::{CStr, c_uint, c_void},
    fmt,
    mem::transmute,
    ptr::NonNull,
};

/// A major and a minor version.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Series(pub u32, pub u32);

impl Series {
    /// From a version such as `5.0.7` or `7.3-rc1`.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// A library with a registration cache.
pub struct Stack {
    /// As its makers write it.
    pub name: &'static str,
    /// The one series that its adapter is tested with, and serves.
    pub tested: Series,
    /// The library that has `version_symbol`, without a suffix.
    pub library: &'static str,
    /// The function or variable that gives its version.
    pub version_symbol: &'static CStr,
    /// Takes the address of `version_symbol`, in a library that stays loaded.
    pub read_version: unsafe fn(NonNull<c_void>) -> Option<Series>,
}

/// libfabric.
pub const LIBFABRIC: Stack = Stack {
    name: "libfabric",
    tested: Series(2, 1),
    library: "libfabric",
    version_symbol: c"fi_version",
    read_version: |address| {
        // SAFETY: This is the type of `fi_version`.
        let packed = unsafe { transmute::<NonNull<c_void>, extern "C" fn() -> u32>(address) }();
        Some(Series(packed >> 16, packed & 0xffff))
    },
};

/// UCX.
pub const UCX: Stack = Stack {
    name: "UCX",
    tested: Series(1, 18),
    library: "libucp",
    version_symbol: c"ucp_get_version",
    read_version: |address| {
        type Ask = extern "C" fn(&mut c_uint, &mut c_uint, &mut c_uint);
        // SAFETY: This is the type of `ucp_get_version`.
        let ask = unsafe { transmute::<NonNull<c_void>, Ask>(address) };
        let mut series = Series(0, 0);
        ask(&mut series.0, &mut series.1, &mut 0);
        Some(series)
    },
};

/// Open MPI, for its own cache.
pub const OPEN_MPI: Stack = Stack {
    name: "Open MPI",
    tested: Series(5, 0),
    library: "libopen-pal",
    version_symbol: c"opal_version_string",
    read_version: |address| {
        // SAFETY: `opal_version_string` is an array that holds a C string.
        let text = unsafe { CStr::from_ptr(address.as_ptr().cast()) };
        Series::of(text.to_str().ok()?)
    },
};
