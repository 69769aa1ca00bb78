// SPDX-License-Identifier: BSD-2-Clause

//! The libibverbs backend.

#[rustfmt::skip]
mod sys;

use std::{
    ffi::{CStr, c_void},
    io,
    ops::Range,
    ptr::NonNull,
};

use crate::{Access, Backend, Error, Result};

#[link(name = "ibverbs")]
unsafe extern "C" {}

/// Registers memory in one protection domain.
pub struct Verbs {
    domain: NonNull<sys::ibv_pd>,
    /// The device that `open` opened, which makes the domain ours too.
    owned: Option<NonNull<sys::ibv_context>>,
    optional_flags: u32,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Verbs {}
// SAFETY: libibverbs is thread-safe.
unsafe impl Sync for Verbs {}

impl Verbs {
    /// Uses the caller's protection domain.
    ///
    /// # Safety
    ///
    /// `domain` is a `struct ibv_pd *` that outlives the backend.
    pub unsafe fn new(domain: NonNull<c_void>) -> Self {
        Self {
            domain: domain.cast(),
            owned: None,
            optional_flags: 0,
        }
    }

    /// Opens the named device, or the first, and makes a protection domain on it.
    pub fn open(name: Option<&str>) -> Result<Self> {
        let context = open_device(name).map_err(Error::system("open the RDMA device"))?;
        // SAFETY: The device is open.
        let Some(domain) = NonNull::new(unsafe { sys::ibv_alloc_pd(context.as_ptr()) }) else {
            let error = Error::system("make a protection domain")(io::Error::last_os_error());
            // SAFETY: The device is open, and is not used again.
            unsafe { sys::ibv_close_device(context.as_ptr()) };
            return Err(error);
        };
        Ok(Self {
            domain,
            owned: Some(context),
            optional_flags: 0,
        })
    }

    /// Registers with `IBV_ACCESS_RELAXED_ORDERING`, where the adapter has it.
    pub fn relaxed_ordering(mut self, relaxed: bool) -> Self {
        self.optional_flags = u32::from(relaxed) * sys::IBV_ACCESS_RELAXED_ORDERING;
        self
    }

    /// The `struct ibv_pd *`.
    pub fn domain(&self) -> NonNull<c_void> {
        self.domain.cast()
    }
}

fn open_device(name: Option<&str>) -> io::Result<NonNull<sys::ibv_context>> {
    let mut count = 0;
    // SAFETY: `count` is valid for writes.
    let list = NonNull::new(unsafe { sys::ibv_get_device_list(&mut count) })
        .ok_or_else(io::Error::last_os_error)?;
    // SAFETY: The list holds `count` devices, each with a name, until it is freed at the end.
    unsafe {
        let is_wanted = |device: &&*mut sys::ibv_device| {
            let found = CStr::from_ptr(sys::ibv_get_device_name(**device));
            name.is_none_or(|name| name.as_bytes() == found.to_bytes())
        };
        let opened = match std::slice::from_raw_parts(list.as_ptr(), count as usize)
            .iter()
            .find(is_wanted)
        {
            Some(device) => {
                NonNull::new(sys::ibv_open_device(*device)).ok_or_else(io::Error::last_os_error)
            }
            None => Err(io::Error::from_raw_os_error(libc::ENODEV)),
        };
        sys::ibv_free_device_list(list.as_ptr());
        opened
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        if let Some(context) = self.owned {
            // SAFETY: `open` made both, and they are not used again.
            unsafe {
                sys::ibv_dealloc_pd(self.domain.as_ptr());
                sys::ibv_close_device(context.as_ptr());
            }
        }
    }
}

/// A registered memory region. Its keys take the process's own addresses.
pub struct MemoryRegion {
    region: NonNull<sys::ibv_mr>,
    local_key: u32,
    remote_key: u32,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for MemoryRegion {}
// SAFETY: A shared reference reads only plain fields.
unsafe impl Sync for MemoryRegion {}

impl MemoryRegion {
    /// The key for local work requests.
    pub fn local_key(&self) -> u32 {
        self.local_key
    }

    /// The key for peers.
    pub fn remote_key(&self) -> u32 {
        self.remote_key
    }

    /// The `struct ibv_mr *`.
    pub fn as_raw(&self) -> NonNull<c_void> {
        self.region.cast()
    }
}

impl Backend for Verbs {
    type Registration = MemoryRegion;

    fn register(&self, range: Range<usize>, mut access: Access) -> io::Result<MemoryRegion> {
        // Verbs refuses these without local write.
        if access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC) {
            access |= Access::LOCAL_WRITE;
        }
        let (start, flags) = (range.start, access.bits() | self.optional_flags);
        // SAFETY: The domain is live. The kernel checks the addresses, and nothing here uses them.
        let region = unsafe {
            sys::ibv_reg_mr_iova2(
                self.domain.as_ptr(),
                start as *mut c_void,
                range.len(),
                start as u64,
                flags,
            )
        };
        let region = NonNull::new(region).ok_or_else(io::Error::last_os_error)?;
        // SAFETY: It was just registered.
        let fields = unsafe { region.as_ref() };
        Ok(MemoryRegion {
            region,
            local_key: fields.lkey,
            remote_key: fields.rkey,
        })
    }

    fn deregister(&self, registration: MemoryRegion) {
        // It fails only while a memory window is bound, and then closing the device unpins it.
        // SAFETY: `register` made it, and it is consumed here.
        unsafe { sys::ibv_dereg_mr(registration.region.as_ptr()) };
    }
}
