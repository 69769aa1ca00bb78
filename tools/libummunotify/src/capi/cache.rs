// SPDX-License-Identifier: BSD-2-Clause

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    ops::Range,
    os::fd::AsRawFd,
    ptr::{NonNull, null_mut},
};

use super::{given, guarded};
use crate::{
    Access, Backend, Cache, Error, Options, Result,
    verbs::{MemoryRegion, Verbs},
};

/// Rights beyond local reading. The values are those of `IBV_ACCESS_*`, which you may pass instead.
pub const UMMUNOTIFY_ACCESS_LOCAL_WRITE: u32 = 1;
pub const UMMUNOTIFY_ACCESS_REMOTE_WRITE: u32 = 2;
pub const UMMUNOTIFY_ACCESS_REMOTE_READ: u32 = 4;
pub const UMMUNOTIFY_ACCESS_REMOTE_ATOMIC: u32 = 8;
pub const UMMUNOTIFY_ACCESS_WINDOW_BIND: u32 = 16;

const _: () = assert!(
    UMMUNOTIFY_ACCESS_LOCAL_WRITE == Access::LOCAL_WRITE.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_WRITE == Access::REMOTE_WRITE.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_READ == Access::REMOTE_READ.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_ATOMIC == Access::REMOTE_ATOMIC.bits()
        && UMMUNOTIFY_ACCESS_WINDOW_BIND == Access::WINDOW_BIND.bits()
);

/// Fail to open if the device does, rather than run uncached.
pub const UMMUNOTIFY_CACHE_STRICT: u32 = 1;
/// Start a thread that unpins dead entries.
pub const UMMUNOTIFY_CACHE_THREAD: u32 = 2;
/// For verbs: register with `IBV_ACCESS_RELAXED_ORDERING`.
pub const UMMUNOTIFY_CACHE_RELAXED_ORDERING: u32 = 4;

/// A registration cache. Any thread may use it.
pub struct ummunotify_cache(Cache<Either>);

/// All zero gives the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ummunotify_cache_options {
    /// `UMMUNOTIFY_CACHE_*`
    pub flags: u32,
    /// The most registrations to cache; 0 for no limit.
    pub max_entries: usize,
    /// The most bytes to cache; 0 for no limit.
    pub max_bytes: usize,
    /// Must be zero.
    pub reserved: [u64; 4],
}

/// Pins and unpins memory. The calls may come from several threads at once, with no lock held.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ummunotify_backend {
    /// Passed to both functions.
    pub context: *mut c_void,
    /// Returns 0 or an errno. On `ENOMEM` the cache evicts, and tries again.
    pub register_memory: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            start: *mut c_void,
            length: usize,
            access: u32,
            registration: *mut *mut c_void,
        ) -> c_int,
    >,
    /// Called once for each registration. Its memory may have been unmapped by then.
    pub deregister_memory:
        Option<unsafe extern "C" fn(context: *mut c_void, registration: *mut c_void)>,
}

/// Keeps a registration for a transfer, even if the cache drops it meanwhile.
#[repr(C)]
pub struct ummunotify_handle {
    /// What the backend made. For verbs it is a `struct ibv_mr *`.
    pub registration: *mut c_void,
    /// The registered range, which may be more than was asked for.
    pub start: *mut c_void,
    pub length: usize,
    /// The cache's own. Null once the handle is released.
    pub entry: *mut c_void,
    pub cache: *const ummunotify_cache,
}

#[repr(C)]
#[derive(Default)]
pub struct ummunotify_statistics {
    pub hits: u64,
    pub misses: u64,
    /// Invalidated registrations, by cause.
    pub unmapped: u64,
    pub cleared: u64,
    pub moved_to_device: u64,
    pub other: u64,
    pub evictions: u64,
    /// Registrations that lookups can find.
    pub entries: u64,
    /// The size of all registrations, including those that only a handle keeps.
    pub pinned_bytes: u64,
    pub reserved: [u64; 7],
}

enum Either {
    Verbs(Verbs),
    Custom(ummunotify_backend),
}

struct Registration {
    raw: *mut c_void,
    region: Option<MemoryRegion>,
}

// SAFETY: The header says that a backend's functions are called from any thread.
unsafe impl Send for Either {}
// SAFETY: As above.
unsafe impl Sync for Either {}
// SAFETY: The pointer is only passed back to those functions.
unsafe impl Send for Registration {}
// SAFETY: As above.
unsafe impl Sync for Registration {}

impl Backend for Either {
    type Registration = Registration;

    fn register(&self, range: Range<usize>, access: Access) -> io::Result<Registration> {
        let backend = match self {
            Self::Verbs(verbs) => {
                return verbs.register(range, access).map(|region| Registration {
                    raw: region.as_raw().as_ptr(),
                    region: Some(region),
                });
            }
            Self::Custom(backend) => backend,
        };
        let (start, mut raw) = (range.start as *mut c_void, null_mut());
        let errno = backend.register_memory.map_or(libc::EINVAL, |register| {
            // SAFETY: These are the arguments that the header promises.
            unsafe { register(backend.context, start, range.len(), access.bits(), &mut raw) }
        });
        match errno {
            0 => Ok(Registration { raw, region: None }),
            // Much of this field's code returns errnos negated.
            _ => Err(io::Error::from_raw_os_error(errno.saturating_abs())),
        }
    }

    fn deregister(&self, registration: Registration) {
        match self {
            Self::Verbs(verbs) => registration
                .region
                .into_iter()
                .for_each(|region| verbs.deregister(region)),
            Self::Custom(backend) => {
                if let Some(deregister) = backend.deregister_memory {
                    // SAFETY: The backend made this registration, and gets it back once.
                    unsafe { deregister(backend.context, registration.raw) };
                }
            }
        }
    }
}

fn open(
    backend: impl FnOnce(u32) -> Result<Either>,
    options: Option<&ummunotify_cache_options>,
    cache: Option<&mut MaybeUninit<*mut ummunotify_cache>>,
) -> c_int {
    guarded(|| {
        let cache = given(cache)?.write(null_mut());
        let options = options.copied().unwrap_or_default();
        let known =
            UMMUNOTIFY_CACHE_STRICT | UMMUNOTIFY_CACHE_THREAD | UMMUNOTIFY_CACHE_RELAXED_ORDERING;
        if options.flags & !known != 0 || options.reserved != [0; 4] {
            return Err(Error::Invalid(
                "the options have an unknown flag, or a reserved field is set",
            ));
        }
        let or_unlimited = |limit| if limit == 0 { usize::MAX } else { limit };
        let settings = Options::default()
            .max_entries(or_unlimited(options.max_entries))
            .max_bytes(or_unlimited(options.max_bytes))
            .strict(options.flags & UMMUNOTIFY_CACHE_STRICT != 0)
            .thread(options.flags & UMMUNOTIFY_CACHE_THREAD != 0);
        let opened = Cache::new(backend(options.flags)?, settings)?;
        *cache = Box::into_raw(Box::new(ummunotify_cache(opened)));
        Ok(())
    })
}

/// Makes a cache over your own backend, which is copied. `options` may be null. With no device it
/// says so on standard error, once, and runs uncached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_open(
    backend: Option<&ummunotify_backend>,
    options: Option<&ummunotify_cache_options>,
    cache: Option<&mut MaybeUninit<*mut ummunotify_cache>>,
) -> c_int {
    let complete = backend
        .filter(|backend| backend.register_memory.is_some() && backend.deregister_memory.is_some());
    open(|_| Ok(Either::Custom(*given(complete)?)), options, cache)
}

/// The same over libibverbs. `pd` is a `struct ibv_pd *`, and must outlive the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_open_verbs(
    pd: *mut c_void,
    options: Option<&ummunotify_cache_options>,
    cache: Option<&mut MaybeUninit<*mut ummunotify_cache>>,
) -> c_int {
    let backend = |flags| {
        // SAFETY: The caller vouches for the domain.
        let verbs = unsafe { Verbs::new(given(NonNull::new(pd))?) };
        Ok(Either::Verbs(verbs.relaxed_ordering(
            flags & UMMUNOTIFY_CACHE_RELAXED_ORDERING != 0,
        )))
    };
    open(backend, options, cache)
}

/// Deregisters everything and frees the cache, which no other thread may be using. While a handle
/// is out it fails with `EBUSY`, and the cache stays usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_close(cache: *mut ummunotify_cache) -> c_int {
    guarded(|| {
        // SAFETY: The caller has the cache to itself.
        let closing = &mut given(unsafe { cache.as_mut() })?.0;
        // A fork child cannot tell which handles are still its own, so the cache stays for them.
        if closing.is_inherited() {
            return Ok(());
        }
        if !closing.shut_down()? {
            let busy = io::Error::from_raw_os_error(libc::EBUSY);
            return Err(Error::system(
                "close a cache while a handle is not released",
            )(busy));
        }
        // SAFETY: `open` made this box, and no handle refers to it.
        drop(unsafe { Box::from_raw(cache) });
        Ok(())
    })
}

/// Fills in `handle` with a registration that covers the range, with at least `access`. A hit makes
/// no system call, allocates nothing and takes no lock. Get a new handle for each transfer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_get(
    cache: Option<&ummunotify_cache>,
    address: *const c_void,
    length: usize,
    access: u32,
    handle: Option<&mut MaybeUninit<ummunotify_handle>>,
) -> c_int {
    guarded(|| {
        let handle = given(handle)?.write(ummunotify_handle::RELEASED);
        let cache = given(cache)?;
        let Some(access) = Access::from_bits(access) else {
            return Err(Error::Invalid(
                "the access has a bit that is not one of UMMUNOTIFY_ACCESS_*",
            ));
        };
        let found = cache.0.get(address as usize, length, access)?;
        *handle = ummunotify_handle {
            registration: found.raw,
            start: found.range().start as *mut c_void,
            length: found.range().len(),
            entry: Cache::into_raw(found).as_ptr().cast(),
            cache,
        };
        Ok(())
    })
}

impl ummunotify_handle {
    const RELEASED: Self = Self {
        registration: null_mut(),
        start: null_mut(),
        length: 0,
        entry: null_mut(),
        cache: std::ptr::null(),
    };
}

/// Ends a handle, once its transfer is complete, and zeroes it. A handle may be moved, but only one
/// copy may be released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_handle_release(
    handle: Option<&mut ummunotify_handle>,
) -> c_int {
    guarded(|| {
        let handle = std::mem::replace(given(handle)?, ummunotify_handle::RELEASED);
        let Some(entry) = NonNull::new(handle.entry) else {
            return Err(Error::Invalid("the handle was released already"));
        };
        // SAFETY: `get` filled the handle in, and its cache cannot be closed while it is out.
        unsafe { given(handle.cache.as_ref())?.0.release_raw(entry.cast()) };
        Ok(())
    })
}

/// Unpins the idle entries whose memory has gone. With nothing to do, it takes no lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_progress(cache: Option<&ummunotify_cache>) -> c_int {
    guarded(|| given(cache).map(|cache| _ = cache.0.progress()))
}

/// Empties the cache. Registrations in use last until their release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_flush(cache: Option<&ummunotify_cache>) -> c_int {
    guarded(|| given(cache).map(|cache| cache.0.flush()))
}

/// A descriptor that polls readable when `ummunotify_cache_progress` has work, or -1 if the cache
/// runs uncached. Do not read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_fd(cache: Option<&ummunotify_cache>) -> c_int {
    cache
        .and_then(|cache| cache.0.fd())
        .map_or(-1, |fd| fd.as_raw_fd())
}

/// Takes time in proportion to the most entries that the cache has held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_statistics(
    cache: Option<&ummunotify_cache>,
    statistics: Option<&mut MaybeUninit<ummunotify_statistics>>,
) -> c_int {
    guarded(|| {
        let now = given(cache)?.0.statistics();
        given(statistics)?.write(ummunotify_statistics {
            hits: now.hits,
            misses: now.misses,
            unmapped: now.invalidations.unmapped,
            cleared: now.invalidations.cleared,
            moved_to_device: now.invalidations.device,
            other: now.invalidations.other,
            evictions: now.evictions,
            entries: now.entries as u64,
            pinned_bytes: now.pinned_bytes as u64,
            ..Default::default()
        });
        Ok(())
    })
}
