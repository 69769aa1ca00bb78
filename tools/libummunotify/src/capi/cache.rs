// SPDX-License-Identifier: BSD-2-Clause

//! The registration cache and its handles.

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    os::fd::AsRawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::{NonNull, null_mut},
};

use super::{
    backend::{Either, ummunotify_backend},
    status::{given, guarded},
};
use crate::{
    cache::{Access, Cache, Handle, Options},
    error::{Error, Result},
    verbs::Verbs,
};

/// Fail to open if the device does, rather than run uncached.
pub const UMMUNOTIFY_CACHE_STRICT: u32 = 1;
/// Start a thread that unpins dead entries.
pub const UMMUNOTIFY_CACHE_THREAD: u32 = 2;
/// For verbs: add `IBV_ACCESS_RELAXED_ORDERING` to every registration.
pub const UMMUNOTIFY_CACHE_RELAXED_ORDERING: u32 = 4;
/// Give each handle exactly the rights that it asked for. Otherwise a merged registration has the
/// rights of all its parts, over all its pages.
pub const UMMUNOTIFY_CACHE_SEPARATE_RIGHTS: u32 = 8;
/// For your own backend: every page of a registration stays pinned for as long as it lasts. Only
/// then can the cache find that a report was needless, and keep the registration.
pub const UMMUNOTIFY_CACHE_PINS_PAGES: u32 = 16;

/// A registration cache. Any thread may use it.
pub struct ummunotify_cache(pub(super) Cache<Either>);

/// All zero gives the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ummunotify_cache_options {
    /// `UMMUNOTIFY_CACHE_*`
    pub flags: u32,
    /// The most registrations to cache; 0 for no limit.
    pub max_entries: usize,
    /// The most bytes to pin, beyond the pages that handles in use asked for; 0 for no limit.
    pub max_bytes: usize,
    /// The longest registration to make by merging; 0 for no limit, and 1 for no merging.
    pub max_merged_bytes: u64,
    /// Must be zero.
    pub reserved: [u64; 3],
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

/// What a cache has done, and what it holds.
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
    /// Times that a recheck found the same pages, and so kept a registration.
    pub kept: u64,
    pub reserved: [u64; 6],
}

fn open(
    backend: impl FnOnce(u32) -> Result<Either>,
    options: Option<&ummunotify_cache_options>,
    cache: Option<&mut MaybeUninit<*mut ummunotify_cache>>,
) -> c_int {
    guarded(|| {
        let cache = given(cache)?.write(null_mut());
        let options = options.copied().unwrap_or_default();
        let known = UMMUNOTIFY_CACHE_SEPARATE_RIGHTS
            | UMMUNOTIFY_CACHE_PINS_PAGES
            | UMMUNOTIFY_CACHE_STRICT
            | UMMUNOTIFY_CACHE_THREAD
            | UMMUNOTIFY_CACHE_RELAXED_ORDERING;
        if options.flags & !known != 0 || options.reserved != [0; 3] {
            return Err(Error::Invalid(
                "the options have an unknown flag, or a reserved field is set",
            ));
        }
        let or_unlimited = |limit| if limit == 0 { usize::MAX } else { limit };
        let settings = Options::default()
            .max_entries(or_unlimited(options.max_entries))
            .max_bytes(or_unlimited(options.max_bytes))
            .max_merged_bytes(or_unlimited(
                options.max_merged_bytes.try_into().unwrap_or(0),
            ))
            .separate_rights(options.flags & UMMUNOTIFY_CACHE_SEPARATE_RIGHTS != 0)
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
    let pins = |flags| flags & UMMUNOTIFY_CACHE_PINS_PAGES != 0;
    let backend = |flags| Ok(Either::Custom(*given(complete)?, pins(flags)));
    open(backend, options, cache)
}

/// Makes a cache over libibverbs. `pd` is a `struct ibv_pd *`, and must outlive the cache.
/// `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_open_verbs(
    pd: *mut c_void,
    options: Option<&ummunotify_cache_options>,
    cache: Option<&mut MaybeUninit<*mut ummunotify_cache>>,
) -> c_int {
    let backend = |flags| {
        // SAFETY: The domain outlives the cache, which cannot be closed while it has a region.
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
///
/// If `length` is 0, `address` is ignored. The registration is then of a page of the cache's own
/// that holds nothing, so that an empty message has a valid key like any other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_get(
    cache: Option<&ummunotify_cache>,
    address: *const c_void,
    length: usize,
    access: u32,
    handle: Option<&mut MaybeUninit<ummunotify_handle>>,
) -> c_int {
    let mut handle = handle;
    if let (Some(cache), Some(handle)) = (cache, handle.as_deref_mut()) {
        // No entry has an unknown bit in its access, so a hit needs no check for one.
        let find = || {
            cache
                .0
                .find(address as usize, length, Access::from_bits_retain(access))
        };
        let fill = || find().map(|found| _ = handle.write(ummunotify_handle::new(cache, found)));
        if let Ok(Some(())) = catch_unwind(AssertUnwindSafe(fill)) {
            return 0;
        }
    }
    get_slowly(cache, address, length, access, handle)
}

/// The whole of a get, with all its checks.
#[cold]
#[inline(never)]
fn get_slowly(
    cache: Option<&ummunotify_cache>,
    address: *const c_void,
    length: usize,
    access: u32,
    handle: Option<&mut MaybeUninit<ummunotify_handle>>,
) -> c_int {
    guarded(|| {
        let handle = given(handle)?.write(ummunotify_handle::RELEASED);
        let cache = given(cache)?;
        let found = cache.0.get(address as usize, length, known(access)?)?;
        *handle = ummunotify_handle::new(cache, found);
        Ok(())
    })
}

/// Looks up a range as `ummunotify_cache_get` does, but returns `ENOENT` rather than register it.
/// That counts as no miss, and leaves the message of `ummunotify_last_error` as it was.
///
/// It can overlook a registration at the moment when another thread is changing the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_find(
    cache: Option<&ummunotify_cache>,
    address: *const c_void,
    length: usize,
    access: u32,
    handle: Option<&mut MaybeUninit<ummunotify_handle>>,
) -> c_int {
    let mut is_absent = false;
    let errno = guarded(|| {
        let handle = given(handle)?.write(ummunotify_handle::RELEASED);
        let cache = given(cache)?;
        match cache.0.find(address as usize, length, known(access)?) {
            Some(found) => *handle = ummunotify_handle::new(cache, found),
            None => is_absent = true,
        }
        Ok(())
    });
    if is_absent { libc::ENOENT } else { errno }
}

#[inline]
fn known(access: u32) -> Result<Access> {
    let access = Access::from_bits_retain(access);
    match Access::all().union(Access::OPTIONAL).contains(access) {
        true => Ok(access),
        false => Err(Error::Invalid(
            "the access has a bit that is neither one of UMMUNOTIFY_ACCESS_* nor optional",
        )),
    }
}

impl ummunotify_handle {
    #[inline]
    fn new(cache: &ummunotify_cache, found: Handle<Either>) -> Self {
        let range = found.range();
        Self {
            registration: found.raw,
            start: range.start as *mut c_void,
            length: range.end - range.start,
            entry: Handle::into_raw(found).as_ptr().cast(),
            cache,
        }
    }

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

/// Drops every entry that overlaps the range. Registrations in use last until their release.
///
/// This is for what the kernel does not report, such as a device's memory being freed, and for
/// taking a key back from peers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_invalidate(
    cache: Option<&ummunotify_cache>,
    address: *const c_void,
    length: usize,
) -> c_int {
    guarded(|| given(cache).map(|cache| cache.0.invalidate(address as usize, length)))
}

/// Empties the cache. Registrations in use last until their release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_flush(cache: Option<&ummunotify_cache>) -> c_int {
    guarded(|| given(cache).map(|cache| cache.0.flush()))
}

/// Gives a descriptor that polls readable when `ummunotify_cache_progress` has work, or -1 if the
/// cache runs uncached. Do not read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ummunotify_cache_fd(cache: Option<&ummunotify_cache>) -> c_int {
    cache
        .and_then(|cache| cache.0.fd())
        .map_or(-1, |fd| fd.as_raw_fd())
}

/// Tells what the cache has done, and what it holds. It takes time in proportion to the most
/// entries that the cache has held.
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
            kept: now.kept,
            ..Default::default()
        });
        Ok(())
    })
}
