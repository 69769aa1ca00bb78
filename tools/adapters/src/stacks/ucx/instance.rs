// SPDX-License-Identifier: BSD-2-Clause

//! One copy of UCX in this process. Python's extensions can each bring their own.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    ptr::{from_ref, null_mut},
    sync::{
        Mutex,
        atomic::{
            AtomicPtr,
            Ordering::{Acquire, Release},
        },
    },
};

use ummunotify_job::stacks::{Series, UCX};

use super::layout::{Cache, Layout, Region, Status, UCS_OK};
use crate::core::{
    library::Library,
    locking::lock,
    symbols::{self, symbol},
    table::Table,
};

/// The caches whose callbacks are ours, and the others, each with its copy of UCX.
pub(super) static WRAPPED: Table<Instance> = Table::new();
pub(super) static UNTOUCHED: Table<Instance> = Table::new();

const CREATE: &CStr = c"ucs_rcache_create";

static INSTANCES: Table<Instance> = Table::new();
static ONLY: AtomicPtr<Instance> = AtomicPtr::new(null_mut());

type Handler = extern "C" fn(c_int, *mut c_void, *mut c_void);

pub(super) struct Instance {
    libucs: Library,
    pub(super) series: Option<Series>,
    /// `None` for a release that we do not know.
    pub(super) layout: Option<&'static Layout>,
    pub(super) create:
        unsafe extern "C" fn(*const c_void, *const c_char, *mut c_void, *mut Cache) -> Status,
    pub(super) destroy: unsafe extern "C" fn(Cache),
    /// Releases differ in its arguments, but none has more, and each is passed as a word.
    pub(super) get: unsafe extern "C" fn(Cache, usize, usize, usize, usize, usize, usize) -> Status,
    pub(super) put: unsafe extern "C" fn(Cache, *mut Region),
    set_handler: unsafe extern "C" fn(c_int, c_int, Handler, *mut c_void) -> Status,
    unset_handler: unsafe extern "C" fn(c_int, Handler, *mut c_void),
    vm_munmap: unsafe extern "C" fn(usize, usize),
}

impl Instance {
    pub(super) fn of_caller() -> Option<&'static Self> {
        let libucs = symbols::provider("libucs", CREATE)?;
        if let Some(known) = Self::all().find(|known| known.libucs == libucs) {
            return Some(known);
        }
        let series = series_of(&libucs);
        // SAFETY: The fields have these functions' types, which no release has changed.
        let instance = unsafe {
            Self {
                series,
                layout: series.and_then(Layout::of),
                create: symbol(&libucs, CREATE)?,
                destroy: symbol(&libucs, c"ucs_rcache_destroy")?,
                get: symbol(&libucs, c"ucs_rcache_get")?,
                put: symbol(&libucs, c"ucs_rcache_region_put")?,
                set_handler: symbol(&libucs, c"ucm_set_event_handler")?,
                unset_handler: symbol(&libucs, c"ucm_unset_event_handler")?,
                vm_munmap: symbol(&libucs, c"ucm_vm_munmap")?,
                libucs,
            }
        };
        let instance = INSTANCES.push(instance);
        static COUNT: Mutex<usize> = Mutex::new(0);
        let mut count = lock(&COUNT);
        *count += 1;
        let only = (*count == 1).then(|| from_ref(instance).cast_mut());
        ONLY.store(only.unwrap_or(null_mut()), Release);
        Some(instance)
    }

    /// The copy that has made all the caches, if one has.
    #[inline(always)]
    pub(super) fn only() -> Option<&'static Self> {
        // SAFETY: It is null, or a `&'static Self`.
        unsafe { ONLY.load(Acquire).as_ref() }
    }

    pub(super) fn all() -> impl Iterator<Item = &'static Self> {
        INSTANCES.values()
    }

    /// Has UCX install its hooks for these events, and returns whether it could.
    pub(super) fn install_hooks(&self, events: c_int) -> bool {
        extern "C" fn ignore(_: c_int, _: *mut c_void, _: *mut c_void) {}
        // SAFETY: The handler takes any event, and does nothing.
        unsafe {
            let installed = (self.set_handler)(events, 0, ignore, null_mut()) == UCS_OK;
            (self.unset_handler)(events, ignore, null_mut());
            installed
        }
    }

    /// UCX takes this event in any context, and queues it if its cache is locked.
    pub(super) fn evict(&self, range: &Range<usize>) {
        // SAFETY: It only looks the addresses up.
        unsafe { (self.vm_munmap)(range.start, range.len()) };
    }
}

/// Only libucp tells the version, and a program can use the cache without it.
fn series_of(libucs: &Library) -> Option<Series> {
    let is_above = |libucp: &Library| libucp.find(CREATE).is_some_and(|(_, home)| home == *libucs);
    let find = || Library::named(UCX.library).find(is_above);
    let libucp = find().or_else(|| {
        libucs.load_neighbour("libucp.so.0");
        find()
    })?;
    symbols::series(&libucp, &UCX)
}

pub(super) fn instance_of(cache: Cache) -> Option<&'static Instance> {
    let known = WRAPPED
        .get(cache.addr())
        .or_else(|| UNTOUCHED.get(cache.addr()));
    known.or_else(Instance::of_caller)
}
