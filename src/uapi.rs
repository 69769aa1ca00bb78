// SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note

//! Generated from `linux/ummunotify.h` by `make bindings`. Do not edit.

#![allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]

pub const UMMUNOTIFY_EVENT_TYPE_INVAL: u32 = 0;
pub const UMMUNOTIFY_EVENT_TYPE_LAST: u32 = 1;
pub const UMMUNOTIFY_EVENT_FLAG_HINT: u32 = 1;
pub const UMMUNOTIFY_EVENT_FLAG_MERGED: u32 = 2;
pub const UMMUNOTIFY_CAUSE_UNMAPPED: u32 = 256;
pub const UMMUNOTIFY_CAUSE_CLEARED: u32 = 512;
pub const UMMUNOTIFY_CAUSE_DEVICE: u32 = 1024;
pub const UMMUNOTIFY_CAUSE_PROTECTION: u32 = 2048;
pub const UMMUNOTIFY_CAUSE_GONE: u32 = 4096;
pub const UMMUNOTIFY_CAUSE_OTHER: u32 = 8192;
pub const UMMUNOTIFY_CAUSE_MASK: u32 = 65280;
pub const UMMUNOTIFY_MAGIC: u8 = 85u8;
pub const UMMUNOTIFY_EXCHANGE_FEATURES: u32 = 3221509377;
pub const UMMUNOTIFY_REGISTER_REGION: u32 = 1075860738;
pub const UMMUNOTIFY_UNREGISTER_REGION: u32 = 1074287875;
pub const UMMUNOTIFY_QUERY: u32 = 21764;
pub const UMMUNOTIFY_SETUP: u32 = 21765;
pub const UMMUNOTIFY_WATCH: u32 = 21766;
pub const UMMUNOTIFY_UNWATCH: u32 = 21767;
pub const UMMUNOTIFY_SEAL: u32 = 21768;
pub const UMMUNOTIFY_RECHECK: u32 = 21769;
pub const UMMUNOTIFY_COMPARE: u32 = 21770;
pub const UMMUNOTIFY_COUNTS: u32 = 21771;
pub const UMMUNOTIFY_REWATCH: u32 = 21772;
pub const UMMUNOTIFY_FEATURE_RING: u32 = 1;
pub const UMMUNOTIFY_FEATURE_WATCH: u32 = 2;
pub const UMMUNOTIFY_FEATURE_PROTECTION_CLEARS: u32 = 4;
pub const UMMUNOTIFY_FEATURE_RECHECK: u32 = 8;
pub const UMMUNOTIFY_FEATURE_REWATCH: u32 = 16;
pub const UMMUNOTIFY_FEATURE_COUNTS: u32 = 32;
pub const UMMUNOTIFY_SETUP_PROTECTION: u32 = 1;
pub const UMMUNOTIFY_SETUP_RETIRING: u32 = 16;
pub const UMMUNOTIFY_RING_BACKLOG: u32 = 1;
pub const UMMUNOTIFY_WATCH_ONESHOT: u32 = 1;
pub const UMMUNOTIFY_SEAL_WRITE: u32 = 1;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_event {
    pub type_: u32,
    pub flags: u32,
    pub hint_start: u64,
    pub hint_end: u64,
    pub user_cookie_counter: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_register_ioctl {
    pub start: u64,
    pub end: u64,
    pub user_cookie: u64,
    pub flags: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_query {
    pub size: u32,
    pub flags: u32,
    pub features: u64,
    pub setup_flags: u32,
    pub watch_flags: u32,
    pub max_ring_slots: u32,
    pub max_file_watches: u32,
    pub max_user_watches: u64,
    pub max_user_files: u64,
    pub max_user_pages: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_setup {
    pub size: u32,
    pub flags: u32,
    pub ring_slots: u32,
    pub ring_records: u32,
    pub ring_offset: u64,
    pub ring_size: u64,
    pub consumer_offset: u64,
    pub consumer_size: u64,
    pub status_offset: u64,
    pub status_size: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_ring {
    pub head: u64,
    pub flags: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_consumer {
    pub claim: u64,
    pub tail: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_retiring_consumer {
    pub claim: u64,
    pub tail: u64,
    pub retired: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_watch {
    pub start: u64,
    pub end: u64,
    pub cookie: u64,
    pub flags: u32,
    pub status_index: u32,
    pub token: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_batch {
    pub size: u32,
    pub flags: u32,
    pub entries: u64,
    pub entry_size: u32,
    pub count: u32,
    pub done: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_rewatch {
    pub size: u32,
    pub flags: u32,
    pub cookie: u64,
    pub start: u64,
    pub end: u64,
    pub token: u64,
    pub status_index: u32,
    pub reserved: u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_seal {
    pub size: u32,
    pub flags: u32,
    pub cookie: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_recheck {
    pub size: u32,
    pub flags: u32,
    pub cookie: u64,
    pub token: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_compare {
    pub size: u32,
    pub flags: u32,
    pub cookie: u64,
    pub start: u64,
    pub end: u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct ummunotify_counts {
    pub size: u32,
    pub flags: u32,
    pub watches: u64,
    pub unmapped: u64,
    pub cleared: u64,
    pub device: u64,
    pub protection: u64,
    pub gone: u64,
    pub other: u64,
    pub seals: u64,
    pub kept: u64,
    pub changed: u64,
    pub refused_watches: u64,
    pub refused_files: u64,
    pub refused_pages: u64,
}
