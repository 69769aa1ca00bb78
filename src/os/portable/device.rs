// SPDX-License-Identifier: GPL-2.0

//! The misc device.

use core::{ffi::CStr, ptr};

use super::{
    memory::{boxed, Boxed},
    sys,
    waiters::Waiters,
};
use crate::os::{
    error::{Error, Result},
    interface::{Operations, Payer},
};

/// The one type of file that the glue's calls reach.
///
/// # Safety
///
/// The functions `umn_rust_open` to `umn_rust_page` take their file to be of this type.
pub(crate) unsafe trait ExportedFile: Operations<Waiters = Waiters> {}

/// A registered device.
///
/// # Invariants
///
/// `raw` is registered, and points to `_device`.
pub(crate) struct Registration<T: ExportedFile> {
    raw: *mut sys::umn_device,
    _device: Boxed<T::Device>,
}

// SAFETY: `T::Device` is `Send`, and any thread may deregister.
unsafe impl<T: ExportedFile> Send for Registration<T> {}

impl<T: ExportedFile> Registration<T> {
    pub(crate) fn new(name: &'static CStr, mode: u16, device: T::Device) -> Result<Self> {
        let device = boxed(device, Payer::Kernel)?;
        let (shared, mut raw) = (ptr::from_ref(&*device).cast(), ptr::null_mut());
        // SAFETY: The name is static. The device is of the type that `umn_rust_open` expects, and
        // on success `drop` deregisters it before it is freed.
        Error::check(unsafe { sys::umn_device_register(name.as_ptr(), mode, shared, &mut raw) })?;
        // INVARIANT: Just registered.
        Ok(Self {
            raw,
            _device: device,
        })
    }
}

impl<T: ExportedFile> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant it is registered.
        unsafe { sys::umn_device_deregister(self.raw) };
    }
}
