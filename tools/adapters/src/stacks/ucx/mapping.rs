// SPDX-License-Identifier: BSD-2-Clause

//! Guards the memory that a program holds by `ucp_mem_map`.

use std::{
    ffi::{c_int, c_void},
    ops::Range,
};

use super::layout::{Status, UCS_ERR_UNSUPPORTED, UCS_OK};
use crate::core::{
    copies::Copies,
    held::{self, Holder, Mark},
    library::Library,
    memory::page_size,
    symbols::symbol,
    table::Table,
};

type Context = *mut c_void;
/// A `ucp_mem_h`, of which we read the first two words. They tell its range.
type Handle = *const [usize; 2];

pub(crate) const UCP_MEM_ATTR_FIELD_ADDRESS: u64 = 1 << 0;
pub(crate) const UCP_MEM_ATTR_FIELD_LENGTH: u64 = 1 << 1;

/// `ucp_mem_attr_t`.
#[repr(C)]
#[derive(Default)]
pub(crate) struct Attributes {
    pub(crate) field_mask: u64,
    pub(crate) address: usize,
    pub(crate) length: usize,
    pub(crate) mem_type: c_int,
}

/// The start of `ucp_mem_map_params_t`.
#[repr(C)]
pub(crate) struct Request {
    pub(crate) field_mask: u64,
    pub(crate) address: usize,
    pub(crate) length: usize,
}

/// One copy of libucp.
struct Ucp {
    map: unsafe extern "C" fn(Context, *const Request, *mut Handle) -> Status,
    unmap: unsafe extern "C" fn(Context, Handle) -> Status,
    query: unsafe extern "C" fn(Handle, *mut Attributes) -> Status,
    cleanup: unsafe extern "C" fn(Context),
}

static COPIES: Copies<Option<Ucp>> = Copies::new("libucp", c"ucp_mem_query", Ucp::of);
static CONTEXTS: Table<Ucp> = Table::new();

impl Ucp {
    fn of(library: &Library) -> Option<Self> {
        // SAFETY: The fields have the types of these functions, which are public and stable.
        unsafe {
            Some(Self {
                map: symbol(library, c"ucp_mem_map")?,
                unmap: symbol(library, c"ucp_mem_unmap")?,
                query: symbol(library, c"ucp_mem_query")?,
                cleanup: symbol(library, c"ucp_cleanup")?,
            })
        }
    }

    #[inline(always)]
    fn of_context(context: Context) -> Option<&'static Self> {
        CONTEXTS.get(context.addr()).or_else(|| Self::meet(context))
    }

    #[cold]
    #[inline(never)]
    fn meet(context: Context) -> Option<&'static Self> {
        let ucp = COPIES.of_caller()?.as_ref()?;
        CONTEXTS.insert(context.addr(), ucp);
        Some(ucp)
    }

    /// The handle's range, unless this release does not start a handle with it.
    ///
    /// # Safety
    ///
    /// The handle is live.
    unsafe fn range_of(&self, handle: Handle) -> Option<Range<usize>> {
        let mut found = Attributes {
            field_mask: UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH,
            ..Default::default()
        };
        // SAFETY: The caller vouches for the handle, and the mask asks for fields that we have.
        let (status, [first, second]) = unsafe { ((self.query)(handle, &mut found), *handle) };
        let range = found.address..found.address.checked_add(found.length)?;
        let is_told = first == range.start && [range.end, range.len()].contains(&second);
        (status == UCS_OK && is_told).then_some(range)
    }

    /// Some releases give the cached region as the handle. If that has grown beyond the request,
    /// the program is free to replace the rest, so it gets no guard.
    ///
    /// # Safety
    ///
    /// The handle is live.
    #[cold]
    #[inline(never)]
    unsafe fn hold(&self, handle: Handle, request: &Request) -> Option<bool> {
        // SAFETY: The caller vouches for it.
        let (range, mark) = unsafe { (self.range_of(handle)?, mark_of(handle)) };
        let start = Some(request.address).filter(|start| range.contains(start));
        let end = start.unwrap_or(range.start).saturating_add(request.length);
        let spare = [
            start.map_or(0, |it| it - range.start),
            range.end.saturating_sub(end),
        ];
        let fits = spare.iter().all(|bytes| *bytes < page_size());
        fits.then(|| held::hold(mark, range, Holder::Handle))
    }
}

/// # Safety
///
/// The handle is live.
#[inline(always)]
unsafe fn mark_of(handle: Handle) -> Mark {
    // SAFETY: Every release's handle is longer than this.
    let [first, second] = unsafe { *handle };
    Mark::of(first, second)
}

/// Finds now what mapping will need.
pub(super) fn prepare() {
    COPIES.prepare();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_mem_map(
    context: Context,
    request: *const Request,
    handle: *mut Handle,
) -> Status {
    let Some(ucp) = Ucp::of_context(context) else {
        return UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: These are our caller's arguments. A success has read the request, and stores a live
    // handle.
    unsafe {
        let status = (ucp.map)(context, request, handle);
        if status == UCS_OK {
            let [first, second] = **handle;
            let length = (*request).length;
            let is_exact = second.wrapping_sub(first) == length || second == length;
            if !(is_exact && held::hold_again(Mark::of(first, second))) {
                ucp.hold(*handle, &*request);
            }
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_mem_unmap(context: Context, handle: Handle) -> Status {
    let Some(ucp) = Ucp::of_context(context) else {
        return UCS_ERR_UNSUPPORTED;
    };
    // SAFETY: These are our caller's arguments. UCX refuses a null handle, and any other is live.
    unsafe {
        if !handle.is_null() {
            held::let_go(mark_of(handle));
        }
        (ucp.unmap)(context, handle)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_cleanup(context: Context) {
    if let Some(ucp) = Ucp::of_context(context) {
        CONTEXTS.remove(context.addr());
        // SAFETY: This is our caller's argument.
        unsafe { (ucp.cleanup)(context) };
        held::let_go_of_unpinned();
    }
}
