// SPDX-License-Identifier: BSD-2-Clause

//! UCX's structures, and how they differ between releases. `layout_tests` compares them with each
//! release's headers.

use std::ffi::{c_char, c_int, c_ulong, c_void};

use ummunotify_job::stacks::{Series, UCX};

/// What holds for the releases from `since` up to the next entry's.
pub(crate) struct Layout {
    pub(crate) since: Series,
    pub(crate) shape: Shape,
    /// Whether another thread may report an unmapping during a lookup. Where it may not, UCP looks
    /// up with no lock, and the report changes the cache at once.
    pub(crate) takes_events_from_any_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// `Parameters<2>` and `Operations<0>`. `ucs_rcache_get` takes no alignment.
    AlignedByCache,
    /// `Parameters<0>` and `Operations<0>`.
    AlignedByLookup,
    /// `Parameters<0>` and `Operations<1>`.
    Merging,
}

const LAYOUTS: [Layout; 4] = [
    Layout {
        since: Series(1, 12),
        shape: Shape::AlignedByCache,
        takes_events_from_any_thread: true,
    },
    Layout {
        since: Series(1, 14),
        shape: Shape::AlignedByCache,
        takes_events_from_any_thread: false,
    },
    Layout {
        since: Series(1, 17),
        shape: Shape::AlignedByLookup,
        takes_events_from_any_thread: true,
    },
    Layout {
        since: Series(1, 18),
        shape: Shape::Merging,
        takes_events_from_any_thread: true,
    },
];

impl Layout {
    pub(crate) fn of(series: Series) -> Option<&'static Self> {
        LAYOUTS
            .iter()
            .rfind(|layout| layout.since <= series)
            .filter(|_| UCX.known.contains(&series))
    }
}

pub(crate) type Status = i8;
pub(crate) const UCS_OK: Status = 0;
pub(crate) const UCS_ERR_UNSUPPORTED: Status = -22;
pub(crate) const UCM_EVENT_VM_UNMAPPED: c_int = 1 << 17;
pub(crate) const UCM_EVENT_FLAG_NO_INSTALL: c_int = 1 << 24;

/// A `ucs_rcache_t *`.
pub(crate) type Cache = *mut c_void;

/// `ucs_pgt_region_t`, with which each region starts.
#[repr(C)]
pub(crate) struct Region {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

/// `ucs_rcache_params_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Parameters<const ALIGNMENTS: usize> {
    pub(crate) region_struct_size: usize,
    pub(crate) alignments: [usize; ALIGNMENTS],
    pub(crate) ucm_events: c_int,
    pub(crate) ucm_event_priority: c_int,
    pub(crate) ops: *const c_void,
    pub(crate) context: *mut c_void,
    pub(crate) flags: c_int,
    pub(crate) max_regions: c_ulong,
    pub(crate) max_size: usize,
    pub(crate) max_unreleased: usize,
}

pub(crate) type Register =
    unsafe extern "C" fn(*mut c_void, Cache, *mut c_void, *mut Region, u16) -> Status;
pub(crate) type Deregister = unsafe extern "C" fn(*mut c_void, Cache, *mut Region);
pub(crate) type Merge = unsafe extern "C" fn(*mut c_void, Cache, *mut c_void, *mut Region);
pub(crate) type Dump = unsafe extern "C" fn(*mut c_void, Cache, *mut Region, *mut c_char, usize);

/// `ucs_rcache_ops_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Operations<const MERGES: usize> {
    pub(crate) mem_reg: Option<Register>,
    pub(crate) mem_dereg: Option<Deregister>,
    pub(crate) merge: [Option<Merge>; MERGES],
    pub(crate) dump_region: Option<Dump>,
}
