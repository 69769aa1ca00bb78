// SPDX-License-Identifier: BSD-2-Clause

//! Generated from `rdma/fi_domain.h`, `rdma/fi_ext.h` by `make bindings`. Do not edit.

#![allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]

#[repr(C)]
#[derive(Copy, Clone)]
pub struct iovec {
    pub iov_base: *mut ::core::ffi::c_void,
    pub iov_len: usize,
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fi_info {
    pub _bindgen_opaque_blob: [u64; 15usize],
}
pub const FI_CLASS_UNSPEC: _bindgen_ty_7 = 0;
pub const FI_CLASS_FABRIC: _bindgen_ty_7 = 1;
pub const FI_CLASS_DOMAIN: _bindgen_ty_7 = 2;
pub const FI_CLASS_EP: _bindgen_ty_7 = 3;
pub const FI_CLASS_SEP: _bindgen_ty_7 = 4;
pub const FI_CLASS_RX_CTX: _bindgen_ty_7 = 5;
pub const FI_CLASS_SRX_CTX: _bindgen_ty_7 = 6;
pub const FI_CLASS_TX_CTX: _bindgen_ty_7 = 7;
pub const FI_CLASS_STX_CTX: _bindgen_ty_7 = 8;
pub const FI_CLASS_PEP: _bindgen_ty_7 = 9;
pub const FI_CLASS_INTERFACE: _bindgen_ty_7 = 10;
pub const FI_CLASS_AV: _bindgen_ty_7 = 11;
pub const FI_CLASS_MR: _bindgen_ty_7 = 12;
pub const FI_CLASS_EQ: _bindgen_ty_7 = 13;
pub const FI_CLASS_CQ: _bindgen_ty_7 = 14;
pub const FI_CLASS_CNTR: _bindgen_ty_7 = 15;
pub const FI_CLASS_WAIT: _bindgen_ty_7 = 16;
pub const FI_CLASS_POLL: _bindgen_ty_7 = 17;
pub const FI_CLASS_CONNREQ: _bindgen_ty_7 = 18;
pub const FI_CLASS_MC: _bindgen_ty_7 = 19;
pub const FI_CLASS_NIC: _bindgen_ty_7 = 20;
pub const FI_CLASS_AV_SET: _bindgen_ty_7 = 21;
pub const FI_CLASS_MR_CACHE: _bindgen_ty_7 = 22;
pub const FI_CLASS_MEM_MONITOR: _bindgen_ty_7 = 23;
pub const FI_CLASS_PEER_CQ: _bindgen_ty_7 = 24;
pub const FI_CLASS_PEER_SRX: _bindgen_ty_7 = 25;
pub const FI_CLASS_LOG: _bindgen_ty_7 = 26;
pub const FI_CLASS_PEER_AV: _bindgen_ty_7 = 27;
pub const FI_CLASS_PEER_AV_SET: _bindgen_ty_7 = 28;
pub const FI_CLASS_PEER_CNTR: _bindgen_ty_7 = 29;
pub const FI_CLASS_PROFILE: _bindgen_ty_7 = 30;
pub type _bindgen_ty_7 = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_ops {
    pub size: usize,
    pub close: ::core::option::Option<unsafe extern "C" fn(fid: *mut fid) -> ::core::ffi::c_int>,
    pub bind: ::core::option::Option<
        unsafe extern "C" fn(fid: *mut fid, bfid: *mut fid, flags: u64) -> ::core::ffi::c_int,
    >,
    pub control: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            command: ::core::ffi::c_int,
            arg: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub ops_open: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            name: *const ::core::ffi::c_char,
            flags: u64,
            ops: *mut *mut ::core::ffi::c_void,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub tostr: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *const fid,
            buf: *mut ::core::ffi::c_char,
            len: usize,
        ) -> ::core::ffi::c_int,
    >,
    pub ops_set: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            name: *const ::core::ffi::c_char,
            flags: u64,
            ops: *mut ::core::ffi::c_void,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fid {
    pub fclass: usize,
    pub context: *mut ::core::ffi::c_void,
    pub ops: *mut fi_ops,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_ops_fabric {
    pub size: usize,
    pub domain: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            info: *mut fi_info,
            dom: *mut *mut fid_domain,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub passive_ep: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            info: *mut fi_info,
            pep: *mut *mut fid_pep,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub eq_open: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            attr: *mut fi_eq_attr,
            eq: *mut *mut fid_eq,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub wait_open: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            attr: *mut fi_wait_attr,
            waitset: *mut *mut fid_wait,
        ) -> ::core::ffi::c_int,
    >,
    pub trywait: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            fids: *mut *mut fid,
            count: ::core::ffi::c_int,
        ) -> ::core::ffi::c_int,
    >,
    pub domain2: ::core::option::Option<
        unsafe extern "C" fn(
            fabric: *mut fid_fabric,
            info: *mut fi_info,
            dom: *mut *mut fid_domain,
            flags: u64,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fid_fabric {
    pub fid: fid,
    pub ops: *mut fi_ops_fabric,
    pub api_version: u32,
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fi_wait_attr {
    pub _bindgen_opaque_blob: [u64; 2usize],
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fid_wait {
    pub _bindgen_opaque_blob: [u64; 4usize],
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fi_eq_attr {
    pub _bindgen_opaque_blob: [u64; 4usize],
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fid_eq {
    pub _bindgen_opaque_blob: [u64; 4usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fid_mr {
    pub fid: fid,
    pub mem_desc: *mut ::core::ffi::c_void,
    pub key: u64,
}
pub const FI_HMEM_SYSTEM: fi_hmem_iface = 0;
pub const FI_HMEM_CUDA: fi_hmem_iface = 1;
pub const FI_HMEM_ROCR: fi_hmem_iface = 2;
pub const FI_HMEM_ZE: fi_hmem_iface = 3;
pub const FI_HMEM_NEURON: fi_hmem_iface = 4;
pub const FI_HMEM_SYNAPSEAI: fi_hmem_iface = 5;
pub type fi_hmem_iface = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_mr_dmabuf {
    pub fd: ::core::ffi::c_int,
    pub offset: u64,
    pub len: usize,
    pub base_addr: *mut ::core::ffi::c_void,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_mr_attr {
    pub __bindgen_anon_1: fi_mr_attr__bindgen_ty_1,
    pub iov_count: usize,
    pub access: u64,
    pub offset: u64,
    pub requested_key: u64,
    pub context: *mut ::core::ffi::c_void,
    pub auth_key_size: usize,
    pub auth_key: *mut u8,
    pub iface: fi_hmem_iface,
    pub device: fi_mr_attr__bindgen_ty_2,
    pub hmem_data: *mut ::core::ffi::c_void,
    pub page_size: usize,
    pub base_mr: *const fid_mr,
    pub sub_mr_cnt: usize,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union fi_mr_attr__bindgen_ty_1 {
    pub mr_iov: *const iovec,
    pub dmabuf: *const fi_mr_dmabuf,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union fi_mr_attr__bindgen_ty_2 {
    pub reserved: u64,
    pub cuda: ::core::ffi::c_int,
    pub ze: ::core::ffi::c_int,
    pub neuron: ::core::ffi::c_int,
    pub synapseai: ::core::ffi::c_int,
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fi_ops_domain {
    pub _bindgen_opaque_blob: [u64; 12usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_ops_mr {
    pub size: usize,
    pub reg: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            buf: *const ::core::ffi::c_void,
            len: usize,
            access: u64,
            offset: u64,
            requested_key: u64,
            flags: u64,
            mr: *mut *mut fid_mr,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub regv: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            iov: *const iovec,
            count: usize,
            access: u64,
            offset: u64,
            requested_key: u64,
            flags: u64,
            mr: *mut *mut fid_mr,
            context: *mut ::core::ffi::c_void,
        ) -> ::core::ffi::c_int,
    >,
    pub regattr: ::core::option::Option<
        unsafe extern "C" fn(
            fid: *mut fid,
            attr: *const fi_mr_attr,
            flags: u64,
            mr: *mut *mut fid_mr,
        ) -> ::core::ffi::c_int,
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fid_domain {
    pub fid: fid,
    pub ops: *mut fi_ops_domain,
    pub mr: *mut fi_ops_mr,
}
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct fid_pep {
    pub _bindgen_opaque_blob: [u64; 5usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_ops_mem_monitor {
    pub size: usize,
    pub start: ::core::option::Option<
        unsafe extern "C" fn(monitor: *mut fid_mem_monitor) -> ::core::ffi::c_int,
    >,
    pub stop: ::core::option::Option<unsafe extern "C" fn(monitor: *mut fid_mem_monitor)>,
    pub subscribe: ::core::option::Option<
        unsafe extern "C" fn(
            monitor: *mut fid_mem_monitor,
            addr: *const ::core::ffi::c_void,
            len: usize,
        ) -> ::core::ffi::c_int,
    >,
    pub unsubscribe: ::core::option::Option<
        unsafe extern "C" fn(
            monitor: *mut fid_mem_monitor,
            addr: *const ::core::ffi::c_void,
            len: usize,
        ),
    >,
    pub valid: ::core::option::Option<
        unsafe extern "C" fn(
            monitor: *mut fid_mem_monitor,
            addr: *const ::core::ffi::c_void,
            len: usize,
        ) -> bool,
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fi_ops_mem_notify {
    pub size: usize,
    pub notify: ::core::option::Option<
        unsafe extern "C" fn(
            monitor: *mut fid_mem_monitor,
            addr: *const ::core::ffi::c_void,
            len: usize,
        ),
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct fid_mem_monitor {
    pub fid: fid,
    pub export_ops: *mut fi_ops_mem_monitor,
    pub import_ops: *mut fi_ops_mem_notify,
}
