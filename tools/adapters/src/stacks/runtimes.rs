// SPDX-License-Identifier: BSD-2-Clause

//! Runtimes that have no adapter, and that are known to cache by address with no sound monitor.
//!
//! They are often linked statically, and so are told by the settings that they read.

use std::{
    ffi::CStr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::Route;
use crate::{loader::Library, policy::protect, process};

/// Where the library that has each one starts.
static GASNET: AtomicUsize = AtomicUsize::new(0);
static PSM3: AtomicUsize = AtomicUsize::new(0);

fn note(runtime: &AtomicUsize, caller: usize) {
    if let Some(library) = Library::containing(caller) {
        runtime.store(library.span.start, Relaxed);
    }
}

/// The code at `caller` is reading a variable. Returns what to show in the place of its value.
pub(crate) fn note_setting(
    name: &[u8],
    value: Option<&CStr>,
    caller: usize,
) -> Option<&'static CStr> {
    if name.starts_with(b"GASNET_IBV_") {
        note(&GASNET, caller);
    }
    // These two modes keep registrations in the process, with userfaultfd and with no monitor.
    let asks_for_a_cache = name == b"PSM3_MR_CACHE_MODE"
        && matches!(value?.to_bytes().trim_ascii(), b"2" | b"3")
        && Library::containing(caller).is_some_and(|it| is_part_of_libfabric(&it));
    if !asks_for_a_cache
        || process::is_audited()
        || (process::falls_back_to_hooks() && protect::try_device().is_err())
    {
        return None;
    }
    note(&PSM3, caller);
    Some(c"0")
}

fn is_part_of_libfabric(library: &Library) -> bool {
    library.is_named("libpsm3") || library.is_named("libfabric")
}

/// Whether the library that starts here is known to want the present pages at every post.
pub(crate) fn caches_by_address(library: usize) -> bool {
    GASNET.load(Relaxed) == library
}

/// For the library that starts here.
pub(super) fn route(library: usize) -> Route {
    match PSM3.load(Relaxed) == library {
        true => Route::Beneath("PSM3's own cache can go stale"),
        false => Route::Watched,
    }
}
