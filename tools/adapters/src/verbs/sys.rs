// SPDX-License-Identifier: BSD-2-Clause

//! libibverbs' own structures and functions.

use std::{
    ffi::{c_int, c_uint, c_void},
    ops::Range,
    ptr::NonNull,
};

use crate::core::{adapter::Pinned, copies::Copies, symbols::symbol};

/// `struct ibv_mr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct MemoryRegion {
    pub(crate) context: *mut c_void,
    pub(crate) pd: *mut c_void,
    pub(crate) addr: usize,
    pub(crate) length: usize,
    pub(crate) handle: u32,
    pub(crate) lkey: u32,
    pub(crate) rkey: u32,
    pub(crate) padding: u32,
}

impl MemoryRegion {
    pub(super) fn range(&self) -> Range<usize> {
        self.addr..self.addr.saturating_add(self.length)
    }

    pub(super) fn pinned(&self) -> Pinned {
        Pinned {
            id: std::ptr::from_ref(self).addr(),
            range: self.range(),
            remote_key: self.rkey,
        }
    }
}

/// The start of `struct ibv_mr_init_attr`.
#[repr(C)]
pub(crate) struct RegionAttributes {
    pub(crate) length: usize,
    pub(crate) access: c_uint,
    pub(crate) comp_mask: u64,
    pub(crate) iova: u64,
    pub(crate) addr: usize,
}

pub(crate) const IBV_FORK_ENABLED: c_int = 1;
pub(crate) const IBV_ACCESS_ON_DEMAND: c_uint = 1 << 6;
pub(crate) const IBV_REG_MR_MASK_IOVA: u64 = 1 << 0;
pub(crate) const IBV_REG_MR_MASK_ADDR: u64 = 1 << 1;
pub(crate) const IBV_REREG_MR_ERR_INPUT: c_int = -1;

type Object = *mut c_void;
type Raw = *mut MemoryRegion;

/// Declares a library's functions, each of which a release may lack.
macro_rules! functions {
    (
        unsafe $copies:ident: $library:ident = $stem:literal, $mark:literal {
            $($field:ident: fn($($argument:ty),*) -> $result:ty = $name:literal;)*
        }
    ) => {
        pub(super) struct $library {
            $(pub(super) $field: Option<unsafe extern "C" fn($($argument),*) -> $result>,)*
        }

        pub(super) static $copies: Copies<$library> = Copies::new($stem, $mark, |library| {
            // SAFETY: The macro's user vouches for the types, by writing `unsafe`.
            unsafe { $library { $($field: symbol(library, $name),)* } }
        });
    };
}

functions! { unsafe LIBIBVERBS: Libibverbs = "libibverbs", c"ibv_get_device_name" {
    get_device_list: fn(*mut c_int) -> Object = c"ibv_get_device_list";
    close_device: fn(Object) -> c_int = c"ibv_close_device";
    alloc_pd: fn(Object) -> Object = c"ibv_alloc_pd";
    dealloc_pd: fn(Object) -> c_int = c"ibv_dealloc_pd";
    reg_mr: fn(Object, usize, usize, c_uint) -> Raw = c"ibv_reg_mr";
    reg_mr_iova: fn(Object, usize, usize, u64, c_uint) -> Raw = c"ibv_reg_mr_iova";
    reg_mr_iova2: fn(Object, usize, usize, u64, c_uint) -> Raw = c"ibv_reg_mr_iova2";
    reg_mr_ex: fn(Object, *mut RegionAttributes) -> Raw = c"ibv_reg_mr_ex";
    reg_dmabuf_mr: fn(Object, u64, usize, u64, c_int, c_int) -> Raw = c"ibv_reg_dmabuf_mr";
    rereg_mr: fn(Raw, c_int, Object, usize, usize, c_int) -> c_int = c"ibv_rereg_mr";
    dereg_mr: fn(Raw) -> c_int = c"ibv_dereg_mr";
    is_fork_initialized: fn() -> c_int = c"ibv_is_fork_initialized";
}}

functions! { unsafe LIBMLX5: Libmlx5 = "libmlx5", c"mlx5dv_query_device" {
    umem_reg: fn(Object, usize, usize, u32) -> Object = c"mlx5dv_devx_umem_reg";
    umem_reg_ex: fn(Object, Object) -> Object = c"mlx5dv_devx_umem_reg_ex";
    reg_dmabuf_mr: fn(Object, u64, usize, u64, c_int, c_int, c_int) -> Raw =
        c"mlx5dv_reg_dmabuf_mr";
}}

/// A registration of libibverbs' own.
///
/// # Invariants
///
/// `raw` is live, `verbs` made it, and nobody else frees it.
pub(super) struct Region {
    raw: NonNull<MemoryRegion>,
    verbs: &'static Libibverbs,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Region {}
// SAFETY: Nothing writes to a region while it is registered.
unsafe impl Sync for Region {}

impl Region {
    /// # Safety
    ///
    /// `raw` is null, or keeps the invariants.
    pub(super) unsafe fn new(raw: Raw, verbs: &'static Libibverbs) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self { raw, verbs })
    }

    pub(super) fn into_raw(self) -> Raw {
        self.raw.as_ptr()
    }

    pub(super) fn fields(&self) -> MemoryRegion {
        // SAFETY: By the invariants.
        unsafe { self.raw.read() }
    }

    /// A failure returns the region, and an `errno`.
    pub(super) fn deregister(self) -> Result<(), (Self, c_int)> {
        // SAFETY: By the invariants. After a success it is not used again.
        let free = |real: unsafe extern "C" fn(Raw) -> c_int| unsafe { real(self.raw.as_ptr()) };
        match self.verbs.dereg_mr.map_or(libc::ENOSYS, free) {
            0 => Ok(()),
            error => Err((self, error)),
        }
    }
}

fn errno() -> *mut c_int {
    // SAFETY: It only gives the address of this thread's variable.
    unsafe { libc::__errno_location() }
}

pub(super) fn last_errno() -> c_int {
    // SAFETY: The variable lives as long as this thread.
    unsafe { *errno() }
}

pub(super) fn with_errno<T>(error: c_int, result: T) -> T {
    // SAFETY: The variable lives as long as this thread.
    unsafe { *errno() = error };
    result
}

/// What a function that makes an object returned, or its way of saying that it is not there.
pub(super) fn or_missing<T>(result: Option<*mut T>) -> *mut T {
    result.unwrap_or_else(|| with_errno(libc::ENOSYS, std::ptr::null_mut()))
}
