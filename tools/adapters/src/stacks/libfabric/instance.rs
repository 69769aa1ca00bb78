// SPDX-License-Identifier: BSD-2-Clause

//! One copy of libfabric in this process. Python's extensions can each bring their own.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ummunotify_job::stacks::LIBFABRIC;

use super::sys::{fid, fid_fabric};
use crate::core::{
    library::Library,
    locking::lock,
    symbols::{self, symbol},
    table::Table,
};

static INSTANCES: Table<Instance> = Table::new();

pub(super) type Open = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_void,
    usize,
    u64,
    *mut *mut fid,
    *mut c_void,
) -> c_int;

/// The start of `struct fi_fabric_attr`.
#[repr(C)]
pub(crate) struct FabricAttributes {
    pub(crate) fabric: *mut c_void,
    pub(crate) name: *const c_char,
    pub(crate) prov_name: *const c_char,
}

pub(super) struct Instance {
    pub(super) library: Library,
    pub(super) fabric:
        unsafe extern "C" fn(*mut FabricAttributes, *mut *mut fid_fabric, *mut c_void) -> c_int,
    /// Releases before 1.13 lack it.
    pub(super) open: Option<Open>,
    /// Whether it took our monitor, once that has been offered.
    pub(super) imported: OnceLock<bool>,
    /// Whether it has a cache on our monitor.
    pub(super) started: AtomicBool,
    /// Whether it is known to check with our monitor at every hit.
    pub(super) trusted: AtomicBool,
    /// Whether the rank has said that it keeps its own monitor.
    pub(super) left_alone: AtomicBool,
}

impl Instance {
    pub(super) fn of_caller() -> Option<&'static Self> {
        const FABRIC: &CStr = c"fi_fabric";
        static ADDING: Mutex<()> = Mutex::new(());
        let library = symbols::provider(LIBFABRIC.library, FABRIC)?;
        let series = symbols::series(&library, &LIBFABRIC);
        // SAFETY: The fields have these functions' types, which are part of libfabric's ABI.
        let (fabric, open) = unsafe { (symbol(&library, FABRIC)?, symbol(&library, c"fi_open")) };
        let _alone = lock(&ADDING);
        Self::of(&library).or_else(|| {
            Some(
                INSTANCES.push(Self {
                    library,
                    fabric,
                    open,
                    imported: OnceLock::new(),
                    started: AtomicBool::new(false),
                    trusted: series
                        .is_some_and(|series| LIBFABRIC.known.contains(&series))
                        .into(),
                    left_alone: AtomicBool::new(false),
                }),
            )
        })
    }

    pub(super) fn any_is_trusted() -> bool {
        INSTANCES.values().any(|known| known.trusted.load(Relaxed))
    }

    pub(super) fn of(library: &Library) -> Option<&'static Self> {
        INSTANCES.values().find(|known| known.library == *library)
    }
}
