// SPDX-License-Identifier: BSD-2-Clause

//! Generated from `ucm/api/ucm.h`, `ucs/memory/rcache.h` by `make bindings`. Do not edit.

#![allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]

pub const UCS_OK: ucs_status_t = 0;
pub const UCS_INPROGRESS: ucs_status_t = 1;
pub const UCS_ERR_NO_MESSAGE: ucs_status_t = -1;
pub const UCS_ERR_NO_RESOURCE: ucs_status_t = -2;
pub const UCS_ERR_IO_ERROR: ucs_status_t = -3;
pub const UCS_ERR_NO_MEMORY: ucs_status_t = -4;
pub const UCS_ERR_INVALID_PARAM: ucs_status_t = -5;
pub const UCS_ERR_UNREACHABLE: ucs_status_t = -6;
pub const UCS_ERR_INVALID_ADDR: ucs_status_t = -7;
pub const UCS_ERR_NOT_IMPLEMENTED: ucs_status_t = -8;
pub const UCS_ERR_MESSAGE_TRUNCATED: ucs_status_t = -9;
pub const UCS_ERR_NO_PROGRESS: ucs_status_t = -10;
pub const UCS_ERR_BUFFER_TOO_SMALL: ucs_status_t = -11;
pub const UCS_ERR_NO_ELEM: ucs_status_t = -12;
pub const UCS_ERR_SOME_CONNECTS_FAILED: ucs_status_t = -13;
pub const UCS_ERR_NO_DEVICE: ucs_status_t = -14;
pub const UCS_ERR_BUSY: ucs_status_t = -15;
pub const UCS_ERR_CANCELED: ucs_status_t = -16;
pub const UCS_ERR_SHMEM_SEGMENT: ucs_status_t = -17;
pub const UCS_ERR_ALREADY_EXISTS: ucs_status_t = -18;
pub const UCS_ERR_OUT_OF_RANGE: ucs_status_t = -19;
pub const UCS_ERR_TIMED_OUT: ucs_status_t = -20;
pub const UCS_ERR_EXCEEDS_LIMIT: ucs_status_t = -21;
pub const UCS_ERR_UNSUPPORTED: ucs_status_t = -22;
pub const UCS_ERR_REJECTED: ucs_status_t = -23;
pub const UCS_ERR_NOT_CONNECTED: ucs_status_t = -24;
pub const UCS_ERR_CONNECTION_RESET: ucs_status_t = -25;
pub const UCS_ERR_FIRST_LINK_FAILURE: ucs_status_t = -40;
pub const UCS_ERR_LAST_LINK_FAILURE: ucs_status_t = -59;
pub const UCS_ERR_FIRST_ENDPOINT_FAILURE: ucs_status_t = -60;
pub const UCS_ERR_ENDPOINT_TIMEOUT: ucs_status_t = -80;
pub const UCS_ERR_LAST_ENDPOINT_FAILURE: ucs_status_t = -89;
pub const UCS_ERR_LAST: ucs_status_t = -100;
pub type ucs_status_t = ::core::ffi::c_schar;
pub const UCM_EVENT_NONE: ucm_event_type = 0;
pub const UCM_EVENT_MMAP: ucm_event_type = 1;
pub const UCM_EVENT_MUNMAP: ucm_event_type = 2;
pub const UCM_EVENT_MREMAP: ucm_event_type = 4;
pub const UCM_EVENT_SHMAT: ucm_event_type = 8;
pub const UCM_EVENT_SHMDT: ucm_event_type = 16;
pub const UCM_EVENT_SBRK: ucm_event_type = 32;
pub const UCM_EVENT_MADVISE: ucm_event_type = 64;
pub const UCM_EVENT_BRK: ucm_event_type = 128;
pub const UCM_EVENT_VM_MAPPED: ucm_event_type = 65536;
pub const UCM_EVENT_VM_UNMAPPED: ucm_event_type = 131072;
pub const UCM_EVENT_MEM_TYPE_ALLOC: ucm_event_type = 1048576;
pub const UCM_EVENT_MEM_TYPE_FREE: ucm_event_type = 2097152;
pub const UCM_EVENT_FLAG_NO_INSTALL: ucm_event_type = 16777216;
pub const UCM_EVENT_FLAG_EXISTING_ALLOC: ucm_event_type = 33554432;
pub type ucm_event_type = ::core::ffi::c_uint;
pub type ucs_pgt_addr_t = ::core::ffi::c_ulong;
pub type ucs_pgt_region_t = ucs_pgt_region;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_pgt_region {
    pub start: ucs_pgt_addr_t,
    pub end: ucs_pgt_addr_t,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_list_link {
    pub prev: *mut ucs_list_link,
    pub next: *mut ucs_list_link,
}
pub type ucs_list_link_t = ucs_list_link;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_rcache {
    _unused: [u8; 0],
}
pub type ucs_rcache_t = ucs_rcache;
pub type ucs_rcache_ops_t = ucs_rcache_ops;
pub type ucs_rcache_region_t = ucs_rcache_region;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_rcache_ops {
    pub mem_reg: ::core::option::Option<
        unsafe extern "C" fn(
            context: *mut ::core::ffi::c_void,
            rcache: *mut ucs_rcache_t,
            arg: *mut ::core::ffi::c_void,
            region: *mut ucs_rcache_region_t,
            flags: u16,
        ) -> ucs_status_t,
    >,
    pub mem_dereg: ::core::option::Option<
        unsafe extern "C" fn(
            context: *mut ::core::ffi::c_void,
            rcache: *mut ucs_rcache_t,
            region: *mut ucs_rcache_region_t,
        ),
    >,
    pub merge: ::core::option::Option<
        unsafe extern "C" fn(
            context: *mut ::core::ffi::c_void,
            rcache: *mut ucs_rcache_t,
            arg: *mut ::core::ffi::c_void,
            region: *mut ucs_rcache_region_t,
        ),
    >,
    pub dump_region: ::core::option::Option<
        unsafe extern "C" fn(
            context: *mut ::core::ffi::c_void,
            rcache: *mut ucs_rcache_t,
            region: *mut ucs_rcache_region_t,
            buf: *mut ::core::ffi::c_char,
            max: usize,
        ),
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_rcache_params {
    pub region_struct_size: usize,
    pub ucm_events: ::core::ffi::c_int,
    pub ucm_event_priority: ::core::ffi::c_int,
    pub ops: *const ucs_rcache_ops_t,
    pub context: *mut ::core::ffi::c_void,
    pub flags: ::core::ffi::c_int,
    pub max_regions: ::core::ffi::c_ulong,
    pub max_size: usize,
    pub max_unreleased: usize,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ucs_rcache_region {
    pub super_: ucs_pgt_region_t,
    pub lru_list: ucs_list_link_t,
    pub tmp_list: ucs_list_link_t,
    pub comp_list: ucs_list_link_t,
    pub alignment: usize,
    pub refcount: u32,
    pub status: ucs_status_t,
    pub prot: u8,
    pub flags: u8,
    pub lru_flags: u8,
    pub __bindgen_anon_1: ucs_rcache_region__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union ucs_rcache_region__bindgen_ty_1 {
    pub priv_: u64,
    pub pfn: *mut ::core::ffi::c_ulong,
}
