// SPDX-License-Identifier: BSD-2-Clause

//! UCX's structures, and how they differ between releases. `layout_tests` compares them with each
//! release's headers.

use std::ffi::{c_char, c_int, c_ulong, c_void};

use ummunotify_job::stacks::{Series, UCX};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// `Parameters<2>` and `Operations<0>`. `ucs_rcache_get` takes no alignment.
    AlignedByCache,
    /// `Parameters<0>` and `Operations<0>`.
    AlignedByLookup,
    /// `Parameters<0>` and `Operations<1>`.
    Merging,
}

impl Shape {
    /// `None` for a release that we do not know.
    pub(crate) fn of(series: Series) -> Option<Self> {
        UCX.known.contains(&series).then_some(match series {
            Series(1, ..17) => Self::AlignedByCache,
            Series(1, 17) => Self::AlignedByLookup,
            _ => Self::Merging,
        })
    }
}

pub(crate) type Status = i8;
pub(crate) const UCS_OK: Status = 0;
pub(crate) const UCS_ERR_UNSUPPORTED: Status = -22;
pub(crate) const UCM_EVENT_VM_UNMAPPED: c_int = 1 << 17;

/// A `ucs_rcache_t *`.
pub(crate) type Cache = *mut c_void;

/// `ucs_pgt_region_t`, with which each region starts.
#[repr(C)]
pub(crate) struct Region {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

pub(crate) const UCP_MEM_ATTR_FIELD_ADDRESS: u64 = 1 << 0;
pub(crate) const UCP_MEM_MAP_PARAM_FIELD_ADDRESS: u64 = 1 << 0;
pub(crate) const UCP_MEM_MAP_PARAM_FIELD_LENGTH: u64 = 1 << 1;

/// The start of `ucp_mem_map_params_t`, and of `ucp_mem_attr_t`.
#[repr(C)]
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) field_mask: u64,
    pub(crate) address: usize,
    pub(crate) length: usize,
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
