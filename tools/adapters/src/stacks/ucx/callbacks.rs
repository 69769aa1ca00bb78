// SPDX-License-Identifier: BSD-2-Clause

//! Wraps the callbacks of a cache, to watch each region before it is pinned.

use std::{
    cell::Cell,
    ffi::{c_char, c_void},
    ops::Range,
    ptr::null_mut,
};

use ummunotify_job::stacks::UCX;

use super::{
    audit::{self, AUDIT},
    layout::{Cache, Operations, Parameters, Region, Status, UCS_ERR_UNSUPPORTED, UCS_OK},
};
use crate::core::{process, watcher::Watcher};

/// By the address of the region.
pub(super) static WATCHER: Watcher<usize> = Watcher::new(&UCX);

thread_local! {
    /// The region that this thread registered last.
    pub(super) static FRESH: Cell<*mut Region> = const { Cell::new(null_mut()) };
}

/// The context that our callbacks get.
struct Original {
    operations: Operations<1>,
    context: *mut c_void,
}

/// Parameters like the given ones, with our callbacks around theirs.
///
/// # Safety
///
/// `given.ops` is a live `Operations<MERGES>`.
pub(super) unsafe fn wrap<const ALIGNMENTS: usize, const MERGES: usize>(
    given: Parameters<ALIGNMENTS>,
) -> Parameters<ALIGNMENTS> {
    // SAFETY: The caller vouches for it.
    let theirs = unsafe { given.ops.cast::<Operations<MERGES>>().read() };
    let original = Original {
        operations: Operations {
            mem_reg: theirs.mem_reg,
            mem_dereg: theirs.mem_dereg,
            merge: [theirs.merge.first().copied().flatten()],
            dump_region: theirs.dump_region,
        },
        context: given.context,
    };
    let ours: &'static Operations<MERGES> = &const {
        Operations {
            mem_reg: Some(register),
            mem_dereg: Some(deregister),
            merge: [Some(merge); MERGES],
            dump_region: Some(dump),
        }
    };
    Parameters {
        ops: std::ptr::from_ref(ours).cast(),
        context: Box::into_raw(Box::new(original)).cast(),
        ..given
    }
}

/// # Safety
///
/// The region is live.
pub(super) unsafe fn range_of(region: *mut Region) -> Range<usize> {
    // SAFETY: The caller vouches for it.
    unsafe { (*region).start..(*region).end }
}

unsafe extern "C" fn register(
    original: *mut c_void,
    cache: Cache,
    argument: *mut c_void,
    region: *mut Region,
    flags: u16,
) -> Status {
    // SAFETY: The context is the one that `wrap` gave, and UCX passes a live region.
    let (original, range) = unsafe { (&*original.cast::<Original>(), range_of(region)) };
    match process::is_audited() {
        true => AUDIT.expect_pin(audit::key(region)),
        false => WATCHER.track(region.addr(), WATCHER.watch(range)),
    }
    let status = original
        .operations
        .mem_reg
        .map_or(UCS_ERR_UNSUPPORTED, |real| {
            // SAFETY: UCX's arguments, with the context that the callback expects.
            unsafe { real(original.context, cache, argument, region, flags) }
        });
    match status {
        UCS_OK => FRESH.set(region),
        _ => forget(region),
    }
    status
}

fn forget(region: *mut Region) {
    WATCHER.untrack(region.addr());
    AUDIT.remove(audit::key(region));
}

/// Defines a callback that passes its arguments on, with the context that the original expects.
macro_rules! forward {
    (
        $name:ident($($argument:ident: $type:ty),*)
        to $field:ident $([$index:literal])? $(after $first:expr)?
    ) => {
        unsafe extern "C" fn $name(original: *mut c_void, $($argument: $type),*) {
            $($first;)?
            // SAFETY: The context is the one that `wrap` gave, and the arguments are UCX's.
            unsafe {
                let original = &*original.cast::<Original>();
                if let Some(real) = original.operations.$field$([$index])? {
                    real(original.context, $($argument),*);
                }
            }
        }
    };
}

forward!(deregister(cache: Cache, region: *mut Region) to mem_dereg
    after forget(region));
forward!(merge(cache: Cache, argument: *mut c_void, region: *mut Region) to merge[0]);
forward!(dump(cache: Cache, region: *mut Region, text: *mut c_char, size: usize) to dump_region);
