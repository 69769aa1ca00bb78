// SPDX-License-Identifier: GPL-2.0

//! Generated from `src/os/portable/glue/glue.h` by `make bindings`. Do not edit.

#![allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]

#[repr(C)]
#[derive(Copy, Clone)]
pub struct iov_iter {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct mutex {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct seq_file {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct spinlock {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_device {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_notifier {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_waiters {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_lock_key {
    pub words: [::core::ffi::c_ulong; 4usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_opener {
    pub user: ::core::ffi::c_uint,
    pub namespace_owner: ::core::ffi::c_uint,
    pub read_write: bool,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_mapping {
    pub space: ::core::ffi::c_ulong,
    pub offset: ::core::ffi::c_ulong,
    pub bytes: ::core::ffi::c_ulong,
    pub shared: bool,
    pub writable: bool,
    pub inherited: bool,
}
pub const UMN_IDLE: umn_readiness = 0;
pub const UMN_READABLE: umn_readiness = 1;
pub const UMN_HUNG_UP: umn_readiness = 2;
pub type umn_readiness = ::core::ffi::c_uint;
pub const UMN_UNMAP: umn_change = 0;
pub const UMN_CLEAR: umn_change = 1;
pub const UMN_MAPPING_PROTECTION: umn_change = 2;
pub const UMN_PAGE_PROTECTION: umn_change = 3;
pub const UMN_TO_DEVICE: umn_change = 4;
pub const UMN_UNKNOWN: umn_change = 5;
pub type umn_change = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct umn_invalidation {
    pub start: ::core::ffi::c_ulong,
    pub end: ::core::ffi::c_ulong,
    pub change: umn_change,
    pub is_start: bool,
    pub may_sleep: bool,
}
unsafe extern "C" {
    pub fn umn_alloc(size: usize, charged: bool) -> *mut ::core::ffi::c_void;
    pub fn umn_free(memory: *mut ::core::ffi::c_void);
    pub fn umn_alloc_pages(size: usize, for_userspace: bool) -> *mut ::core::ffi::c_void;
    pub fn umn_free_pages(memory: *mut ::core::ffi::c_void);
    pub fn umn_copy_from_user(
        to: *mut ::core::ffi::c_void,
        from: ::core::ffi::c_ulong,
        size: usize,
    ) -> ::core::ffi::c_int;
    pub fn umn_copy_to_user(
        to: ::core::ffi::c_ulong,
        from: *const ::core::ffi::c_void,
        size: usize,
    ) -> ::core::ffi::c_int;
    pub fn umn_spinlock_new(
        name: *const ::core::ffi::c_char,
        key: *mut umn_lock_key,
    ) -> *mut spinlock;
    pub fn umn_spinlock_free(lock: *mut spinlock);
    pub fn umn_spinlock_lock(lock: *mut spinlock);
    pub fn umn_spinlock_unlock(lock: *mut spinlock);
    pub fn umn_mutex_new(name: *const ::core::ffi::c_char, key: *mut umn_lock_key) -> *mut mutex;
    pub fn umn_mutex_free(lock: *mut mutex);
    pub fn umn_mutex_lock(lock: *mut mutex);
    pub fn umn_mutex_unlock(lock: *mut mutex);
    pub fn umn_current_space() -> ::core::ffi::c_ulong;
    pub fn umn_space_grab(space: ::core::ffi::c_ulong);
    pub fn umn_space_drop(space: ::core::ffi::c_ulong);
    pub fn umn_space_is_alive(space: ::core::ffi::c_ulong) -> bool;
    pub fn umn_untagged(address: ::core::ffi::c_ulong) -> ::core::ffi::c_ulong;
    pub fn umn_identify_pages(
        start: ::core::ffi::c_ulong,
        ids: *mut *mut ::core::ffi::c_void,
        count: ::core::ffi::c_int,
        write: bool,
        may_fault: bool,
    ) -> usize;
    pub fn umn_total_ram_pages() -> ::core::ffi::c_ulong;
    pub fn umn_fatal_signal_pending() -> bool;
    pub fn umn_yield_cpu();
    pub fn umn_report_panic(
        file: *const ::core::ffi::c_char,
        file_length: usize,
        line: ::core::ffi::c_uint,
    );
    pub fn umn_device_register(
        name: *const ::core::ffi::c_char,
        mode: ::core::ffi::c_ushort,
        device: *const ::core::ffi::c_void,
        registered: *mut *mut umn_device,
    ) -> ::core::ffi::c_int;
    pub fn umn_device_deregister(registered: *mut umn_device);
    pub fn umn_room(buffer: *mut iov_iter) -> usize;
    pub fn umn_append(
        buffer: *mut iov_iter,
        bytes: *const ::core::ffi::c_void,
        size: usize,
    ) -> ::core::ffi::c_int;
    pub fn umn_describe_line(
        output: *mut seq_file,
        name: *const ::core::ffi::c_char,
        value: ::core::ffi::c_ulong,
    );
    pub fn umn_waiters_wait(waiters: *mut umn_waiters, lock: *mut spinlock) -> ::core::ffi::c_int;
    pub fn umn_waiters_wake(waiters: *mut umn_waiters, hung_up: bool);
    pub fn umn_waiters_wake_reader(waiters: *mut umn_waiters);
    pub fn umn_waiters_get(waiters: *mut umn_waiters);
    pub fn umn_waiters_put(waiters: *mut umn_waiters);
    pub fn umn_protection_replaces_pages() -> bool;
    pub fn umn_notifier_attach(
        listener: *mut ::core::ffi::c_void,
        mappings_locked: bool,
        attached: *mut *mut umn_notifier,
    ) -> ::core::ffi::c_int;
    pub fn umn_notifier_put(attached: *mut umn_notifier);
    pub fn umn_await_callbacks();
    pub fn umn_rust_load(module: *mut *mut ::core::ffi::c_void) -> ::core::ffi::c_int;
    pub fn umn_rust_unload(module: *mut ::core::ffi::c_void);
    pub fn umn_rust_open(
        device: *const ::core::ffi::c_void,
        opener: *const umn_opener,
        waiters: *mut umn_waiters,
        file: *mut *mut ::core::ffi::c_void,
    ) -> ::core::ffi::c_int;
    pub fn umn_rust_close(file: *mut ::core::ffi::c_void);
    pub fn umn_rust_ioctl(
        file: *const ::core::ffi::c_void,
        command: ::core::ffi::c_uint,
        argument: ::core::ffi::c_ulong,
    ) -> ::core::ffi::c_int;
    pub fn umn_rust_read(
        file: *const ::core::ffi::c_void,
        buffer: *mut iov_iter,
        may_wait: bool,
    ) -> ::core::ffi::c_long;
    pub fn umn_rust_poll(file: *const ::core::ffi::c_void) -> umn_readiness;
    pub fn umn_rust_describe(file: *const ::core::ffi::c_void, output: *mut seq_file);
    pub fn umn_rust_mmap(
        file: *const ::core::ffi::c_void,
        mapping: *mut umn_mapping,
    ) -> ::core::ffi::c_int;
    pub fn umn_rust_mapped(file: *const ::core::ffi::c_void, offset: ::core::ffi::c_ulong);
    pub fn umn_rust_unmapped(file: *const ::core::ffi::c_void, offset: ::core::ffi::c_ulong);
    pub fn umn_rust_page(
        file: *const ::core::ffi::c_void,
        offset: ::core::ffi::c_ulong,
    ) -> *mut ::core::ffi::c_void;
    pub fn umn_rust_invalidate(listener: *const ::core::ffi::c_void, call: *const umn_invalidation);
    pub fn umn_rust_release(listener: *const ::core::ffi::c_void);
    pub fn umn_rust_free_listener(listener: *mut ::core::ffi::c_void);
}
