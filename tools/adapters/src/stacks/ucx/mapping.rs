// SPDX-License-Identifier: BSD-2-Clause

//! Notes the memory that a program holds by `ucp_mem_map`.

use super::layout::{
    Memory, Status, UCP_MEM_ATTR_FIELD_ADDRESS, UCP_MEM_MAP_PARAM_FIELD_ADDRESS,
    UCP_MEM_MAP_PARAM_FIELD_LENGTH, UCS_ERR_UNSUPPORTED, UCS_OK,
};
use crate::{
    ledger,
    loader::{Shortcut, symbols},
    policy::held,
    process::table::Table,
};

type Map = unsafe extern "C" fn(usize, *const Memory, *mut usize) -> Status;
type Unmap = unsafe extern "C" fn(usize, usize) -> Status;

symbols! { unsafe {
    MAP: Map = c"ucp_mem_map";
    UNMAP: Unmap = c"ucp_mem_unmap";
    QUERY: unsafe extern "C" fn(usize, *mut Memory) -> Status = c"ucp_mem_query";
}}

static ONLY_MAP: Shortcut<Map> = Shortcut::new();
static ONLY_UNMAP: Shortcut<Unmap> = Shortcut::new();

/// The tag is an address in the copy of libucp that last made a context at this address.
pub(super) static CONTEXTS: Table<()> = Table::new();

/// A call's return address can mislead, since the call may be its caller's last act.
fn maker(context: usize) -> Option<usize> {
    Some(CONTEXTS.get(context)?.tag())
}

pub(super) fn choose_shortcuts(is_in_use: bool) {
    ONLY_MAP.set(MAP.only().filter(|_| is_in_use));
    ONLY_UNMAP.set(UNMAP.only().filter(|_| is_in_use));
}

/// Where UCX has put the memory that it allocated.
///
/// # Safety
///
/// The handle is live.
#[cold]
unsafe fn address_of(handle: usize, caller: usize) -> usize {
    let mut memory = Memory {
        field_mask: UCP_MEM_ATTR_FIELD_ADDRESS,
        ..Memory::default()
    };
    if let Some(query) = QUERY.for_caller(caller) {
        // SAFETY: The caller vouches for the handle, and the mask asks for a field that we have.
        unsafe { query(handle, &mut memory) };
    }
    memory.address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucp_mem_map(
    context: usize,
    request: *const Memory,
    handle: *mut usize,
    caller: usize,
) -> Status {
    let caller = || maker(context).unwrap_or(caller);
    let Some(real) = ONLY_MAP.get().or_else(|| MAP.for_caller(caller())) else {
        return UCS_ERR_UNSUPPORTED;
    };
    let since = ledger::now();
    // SAFETY: These are our caller's arguments. A success has read the fields of the request that
    // its mask names, and stores a live handle.
    unsafe {
        let status = real(context, request, handle);
        let has = |field| (*request).field_mask & field != 0;
        if status == UCS_OK && has(UCP_MEM_MAP_PARAM_FIELD_LENGTH) && ledger::exists() {
            let start = match has(UCP_MEM_MAP_PARAM_FIELD_ADDRESS) && (*request).address != 0 {
                true => (*request).address,
                false => address_of(*handle, caller()),
            };
            let range = start..start.saturating_add((*request).length);
            ledger::with(|ledger| ledger.hold_mapping(*handle, range, since));
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_ucp_mem_unmap(
    context: usize,
    handle: usize,
    caller: usize,
) -> Status {
    if ledger::exists() {
        held::reviewing(|ledger| _ = ledger.release_mapping(handle));
    }
    let real = ONLY_UNMAP
        .get()
        .or_else(|| UNMAP.for_caller(maker(context).unwrap_or(caller)));
    // SAFETY: These are our caller's arguments.
    real.map_or(UCS_ERR_UNSUPPORTED, |real| unsafe { real(context, handle) })
}
