// SPDX-License-Identifier: BSD-2-Clause

//! The libibverbs backend.

#[rustfmt::skip]
mod sys;

use std::{
    ffi::{CStr, c_void},
    io,
    ops::Range,
    ptr::NonNull,
    sync::Arc,
};

use crate::{
    cache::{Access, Backend},
    error::{Error, Result},
};

#[link(name = "ibverbs")]
unsafe extern "C" {}

const _: () = assert!(
    Access::LOCAL_WRITE.bits() == sys::IBV_ACCESS_LOCAL_WRITE
        && Access::REMOTE_WRITE.bits() == sys::IBV_ACCESS_REMOTE_WRITE
        && Access::REMOTE_READ.bits() == sys::IBV_ACCESS_REMOTE_READ
        && Access::REMOTE_ATOMIC.bits() == sys::IBV_ACCESS_REMOTE_ATOMIC
        && Access::WINDOW_BIND.bits() == sys::IBV_ACCESS_MW_BIND
        && Access::RELAXED_ORDERING.bits() == sys::IBV_ACCESS_RELAXED_ORDERING
);

/// A protection domain, which the backend and each of its regions keep alive.
#[derive(Debug)]
struct Domain {
    raw: NonNull<sys::ibv_pd>,
    /// The device that [`Verbs::open`] opened, which makes the domain ours too.
    owned: Option<NonNull<sys::ibv_context>>,
}

// SAFETY: libibverbs lets any thread use and free a domain and a device.
unsafe impl Send for Domain {}
// SAFETY: libibverbs lets several threads register in one domain at once.
unsafe impl Sync for Domain {}

impl Drop for Domain {
    fn drop(&mut self) {
        if let Some(context) = self.owned {
            // SAFETY: `Verbs::open` made both, and no backend or region is left to use them.
            unsafe {
                sys::ibv_dealloc_pd(self.raw.as_ptr());
                sys::ibv_close_device(context.as_ptr());
            }
        }
    }
}

/// Registers memory in one protection domain.
///
/// ```
/// use ummunotify::{Access, Cache, Options, verbs::Verbs};
///
/// let cache = Cache::new(Verbs::open(None)?, Options::default())?;
/// let buffer = vec![1u8; 100_000];
/// let region = cache.get(buffer.as_ptr() as usize, buffer.len(), Access::REMOTE_READ)?;
/// println!("a peer can read the buffer with key {:#x}", region.remote_key());
/// # Ok::<(), ummunotify::Error>(())
/// ```
#[derive(Debug)]
pub struct Verbs {
    domain: Arc<Domain>,
    optional_flags: u32,
}

impl Verbs {
    /// Uses the caller's protection domain.
    ///
    /// # Safety
    ///
    /// `domain` is a `struct ibv_pd *` that outlives the backend, and every [`MemoryRegion`] that
    /// is made with it. An [`OwnedHandle`](crate::OwnedHandle) keeps both alive.
    pub unsafe fn new(domain: NonNull<c_void>) -> Self {
        Self {
            domain: Arc::new(Domain {
                raw: domain.cast(),
                owned: None,
            }),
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
            domain: Arc::new(Domain {
                raw: domain,
                owned: Some(context),
            }),
            optional_flags: 0,
        })
    }

    /// Adds [`Access::RELAXED_ORDERING`] to every registration.
    #[must_use]
    pub fn relaxed_ordering(mut self, relaxed: bool) -> Self {
        self.optional_flags = u32::from(relaxed) * sys::IBV_ACCESS_RELAXED_ORDERING;
        self
    }

    /// The `struct ibv_pd *`.
    pub fn domain(&self) -> NonNull<c_void> {
        self.domain.raw.cast()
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

/// A registered memory region. Its keys take the process's own addresses.
///
/// It keeps its protection domain open, even after its [`Verbs`] is dropped.
#[derive(Debug)]
#[must_use = "the memory stays pinned until the region is given to `Backend::deregister`"]
pub struct MemoryRegion {
    region: NonNull<sys::ibv_mr>,
    local_key: u32,
    remote_key: u32,
    _domain: Arc<Domain>,
}

// SAFETY: libibverbs lets any thread deregister a region.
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
                self.domain.raw.as_ptr(),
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
            _domain: Arc::clone(&self.domain),
        })
    }

    fn deregister(&self, registration: MemoryRegion) {
        // It fails only while a memory window is bound, and then closing the device unpins it.
        // SAFETY: Some backend's `register` made it, it holds that backend's domain open, and it
        // is consumed here.
        unsafe { sys::ibv_dereg_mr(registration.region.as_ptr()) };
    }

    fn pins_pages(&self) -> bool {
        true
    }
}
