// SPDX-License-Identifier: BSD-2-Clause

//! The backends that C can choose: libibverbs, or two functions of its own.

use std::{
    ffi::{c_int, c_void},
    io,
    ops::Range,
    ptr::null_mut,
};

use crate::{
    cache::{Access, Backend},
    verbs::{MemoryRegion, Verbs},
};

/// Rights beyond local reading. The values are those of `IBV_ACCESS_*`, which you may pass instead.
pub const UMMUNOTIFY_ACCESS_LOCAL_WRITE: u32 = 1;
pub const UMMUNOTIFY_ACCESS_REMOTE_WRITE: u32 = 2;
pub const UMMUNOTIFY_ACCESS_REMOTE_READ: u32 = 4;
pub const UMMUNOTIFY_ACCESS_REMOTE_ATOMIC: u32 = 8;
pub const UMMUNOTIFY_ACCESS_WINDOW_BIND: u32 = 16;
/// Not a right. This and libibverbs' other optional flags go to the backend, and a registration
/// serves only requests with the same optional flags.
pub const UMMUNOTIFY_ACCESS_RELAXED_ORDERING: u32 = 0x100000;

const _: () = assert!(
    UMMUNOTIFY_ACCESS_LOCAL_WRITE == Access::LOCAL_WRITE.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_WRITE == Access::REMOTE_WRITE.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_READ == Access::REMOTE_READ.bits()
        && UMMUNOTIFY_ACCESS_REMOTE_ATOMIC == Access::REMOTE_ATOMIC.bits()
        && UMMUNOTIFY_ACCESS_WINDOW_BIND == Access::WINDOW_BIND.bits()
        && UMMUNOTIFY_ACCESS_RELAXED_ORDERING == Access::RELAXED_ORDERING.bits()
);

/// Pins and unpins memory. The calls may come from several threads at once, with no lock held.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ummunotify_backend {
    /// Passed to both functions.
    pub context: *mut c_void,
    /// Returns 0 or an errno. On `ENOMEM` or `EAGAIN` the cache evicts, and tries again.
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

pub(super) enum Either {
    Verbs(Verbs),
    /// With whether it pins pages.
    Custom(ummunotify_backend, bool),
}

pub(super) struct Registration {
    pub(super) raw: *mut c_void,
    region: Option<MemoryRegion>,
}

// SAFETY: The header says that a backend's functions are called from any thread.
unsafe impl Send for Either {}
// SAFETY: The header says that they are called from several threads at once.
unsafe impl Sync for Either {}
// SAFETY: The pointer is only passed back to those functions.
unsafe impl Send for Registration {}
// SAFETY: A shared reference only copies the pointer.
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
            Self::Custom(backend, _) => backend,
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
            Self::Custom(backend, _) => {
                if let Some(deregister) = backend.deregister_memory {
                    // SAFETY: The backend made this registration, and gets it back once.
                    unsafe { deregister(backend.context, registration.raw) };
                }
            }
        }
    }

    fn pins_pages(&self) -> bool {
        !matches!(self, Self::Custom(_, false))
    }
}
