// SPDX-License-Identifier: GPL-2.0

//! Generated from `src/os/admin/admin.h` by `make bindings`. Do not edit.

#![allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]

pub const UMN_CAUSES: u32 = 6;
pub const UMN_WATCHES: umn_resource = 0;
pub const UMN_FILES: umn_resource = 1;
pub const UMN_PAGES: umn_resource = 2;
pub const UMN_RESOURCES: umn_resource = 3;
pub type umn_resource = ::core::ffi::c_uint;
pub const UMN_INVALIDATIONS: umn_count = 0;
pub const UMN_WATCHES_MADE: umn_count = 6;
pub const UMN_SEALS: umn_count = 7;
pub const UMN_KEPT: umn_count = 8;
pub const UMN_CHANGED: umn_count = 9;
pub const UMN_REFUSALS: umn_count = 10;
pub const UMN_COUNTS: umn_count = 13;
pub type umn_count = ::core::ffi::c_uint;
unsafe extern "C" {
    pub fn umn_set_default_limit(resource: umn_resource, value: ::core::ffi::c_ulong);
    pub fn umn_limit(resource: umn_resource) -> ::core::ffi::c_ulong;
    pub fn umn_note_watch(
        cookie: ::core::ffi::c_ulong,
        start: ::core::ffi::c_ulong,
        end: ::core::ffi::c_ulong,
    );
    pub fn umn_note_invalidation(
        cookie: ::core::ffi::c_ulong,
        start: ::core::ffi::c_ulong,
        end: ::core::ffi::c_ulong,
        cause: ::core::ffi::c_ulong,
    );
    pub fn umn_note_seal();
    pub fn umn_note_recheck(
        cookie: ::core::ffi::c_ulong,
        start: ::core::ffi::c_ulong,
        end: ::core::ffi::c_ulong,
        error: ::core::ffi::c_int,
    );
    pub fn umn_note_refusal(resource: umn_resource);
    pub fn umn_total(count: umn_count) -> ::core::ffi::c_ulong;
}
