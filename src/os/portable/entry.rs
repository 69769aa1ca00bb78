// SPDX-License-Identifier: GPL-2.0

//! What the glue calls: the functions that `glue.h` declares with the prefix `umn_rust_`.
//!
//! Each is generic here, and [`entry_points`] exports it for the module's own types. In all of
//! them, a `file` is a pointer from [`open`] that has not been closed, and a `listener` is one that
//! a `Notifier` attached and that has not been freed.

use core::{
    ffi::{c_int, c_void},
    panic::PanicInfo,
    ptr::null_mut,
};

pub(crate) use super::{device::ExportedFile, notifier::ExportedListener};
use super::{
    memory::{boxed, Boxed},
    waiters::Waiters,
};
use crate::{
    os::{
        error::{Error, Result},
        interface::{
            Change, Destination, Invalidation, MapRequest, MappingLock, Opener, Payer, Readiness,
            SpaceId,
        },
    },
    protocol::event::Span,
};

pub(crate) mod sys {
    pub(crate) use super::super::sys::*;
}

/// Exports the entry points, for a module with a `load` function, its file and its listener.
macro_rules! entry_points {
    ($module:ty, $file:ty, $listener:ty) => {
        #[allow(unsafe_code)]
        const _: () = {
            use core::ffi::{c_int, c_void};

            use $crate::os::entry::{self, sys, ExportedFile, ExportedListener};

            // SAFETY: The functions below say so, and a second set would not link.
            unsafe impl ExportedFile for $file {}
            // SAFETY: As above.
            unsafe impl ExportedListener for $listener {}

            $crate::os::entry::export! {
                umn_rust_load(out: *mut *mut c_void) -> c_int
                    = entry::hand_over(<$module>::load(), out);
                umn_rust_unload(module: *mut c_void) = entry::destroy::<$module>(module);
                umn_rust_open(
                    device: *const c_void,
                    opener: *const sys::umn_opener,
                    waiters: *mut sys::umn_waiters,
                    out: *mut *mut c_void
                ) -> c_int = entry::open::<$file>(device, opener, waiters, out);
                umn_rust_close(file: *mut c_void) = entry::destroy::<$file>(file);
                umn_rust_ioctl(file: *const c_void, command: u32, argument: u64) -> c_int
                    = entry::ioctl::<$file>(&*file.cast(), command, argument);
                umn_rust_read(file: *const c_void, to: *mut sys::iov_iter, may_wait: bool) -> i64
                    = entry::read::<$file>(&*file.cast(), to, may_wait);
                umn_rust_poll(file: *const c_void) -> sys::umn_readiness
                    = entry::poll::<$file>(&*file.cast());
                umn_rust_describe(file: *const c_void, output: *mut sys::seq_file)
                    = entry::describe::<$file>(&*file.cast(), output);
                umn_rust_mmap(file: *const c_void, mapping: *mut sys::umn_mapping) -> c_int
                    = entry::mmap::<$file>(&*file.cast(), &mut *mapping);
                umn_rust_mapped(file: *const c_void, offset: u64)
                    = entry::mapped::<$file>(&*file.cast(), offset);
                umn_rust_unmapped(file: *const c_void, offset: u64)
                    = entry::unmapped::<$file>(&*file.cast(), offset);
                umn_rust_page(file: *const c_void, offset: u64) -> *mut c_void
                    = entry::page::<$file>(&*file.cast(), offset);
                umn_rust_invalidate(listener: *const c_void, call: *const sys::umn_invalidation)
                    = entry::invalidate::<$listener>(&*listener.cast(), &*call);
                umn_rust_free_listener(listener: *mut c_void)
                    = entry::destroy::<$listener>(listener);
                umn_rust_release(listener: *const c_void)
                    = entry::release::<$listener>(&*listener.cast());
            }
        };
    };
}
pub(crate) use entry_points;

/// Defines functions for C, and checks each signature against `glue.h`.
macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {$(
        /// # Safety
        ///
        /// Only the glue calls this, as `glue.h` describes.
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: The glue passes back only what it was given for that purpose, and only while
            // that is live. Its own pointers are valid, and ours alone, during the call.
            unsafe { $body }
        }

        const _: [unsafe extern "C" fn($($type),*) $(-> $result)?; 2] = [$name, sys::$name];
    )*};
}
pub(crate) use export;

fn status(result: Result) -> c_int {
    result.map_or_else(Error::errno, |()| 0)
}

/// Moves a value to the heap, and gives C its address.
///
/// # Safety
///
/// `out` is valid for writes.
pub(crate) unsafe fn hand_over<T: Send>(value: Result<T>, out: *mut *mut c_void) -> c_int {
    status(
        value
            .and_then(|value| boxed(value, Payer::Kernel))
            .map(|value| {
                // SAFETY: The caller vouches for `out`.
                unsafe { out.write(Boxed::into_raw(value).cast()) }
            }),
    )
}

/// # Safety
///
/// `value` is the address of a boxed `T`, and nothing uses it from now on.
pub(crate) unsafe fn destroy<T>(value: *mut c_void) {
    // SAFETY: The caller vouches for it.
    drop(unsafe { Boxed::<T>::from_raw(value.cast()) });
}

/// # Safety
///
/// `device` is that of a live `Registration<T>`, `opener` is valid for reads and `out` for writes,
/// and the caller gives up a reference to `waiters`.
pub(crate) unsafe fn open<T: ExportedFile>(
    device: *const c_void,
    opener: *const sys::umn_opener,
    waiters: *mut sys::umn_waiters,
    out: *mut *mut c_void,
) -> c_int {
    // SAFETY: The caller vouches for all three.
    let (device, opener, waiters) =
        unsafe { (&*device.cast(), &*opener, Waiters::from_raw(waiters)) };
    let opener = Opener {
        user: opener.user,
        namespace_owner: opener.namespace_owner,
        read_write: opener.read_write,
    };
    // SAFETY: The caller vouches for `out`.
    unsafe { hand_over(T::open(device, opener, waiters), out) }
}

pub(crate) fn ioctl<T: ExportedFile>(file: &T, command: u32, argument: u64) -> c_int {
    status(file.ioctl(command, argument as usize))
}

/// # Invariants
///
/// The iterator is a destination, and is ours while this lives.
struct Buffer(*mut sys::iov_iter);

impl Destination for Buffer {
    fn room(&self) -> usize {
        // SAFETY: By the invariant the iterator is live.
        unsafe { sys::umn_room(self.0) }
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        // SAFETY: By the invariant the iterator is ours to write, and `bytes` is valid for reads.
        Error::check(unsafe { sys::umn_append(self.0, bytes.as_ptr().cast(), bytes.len()) })
    }
}

/// # Safety
///
/// `to` is a destination, and is ours during the call.
pub(crate) unsafe fn read<T: ExportedFile>(
    file: &T,
    to: *mut sys::iov_iter,
    may_wait: bool,
) -> i64 {
    // INVARIANT: The caller vouches for it.
    let copied = file.read(&mut Buffer(to), may_wait);
    copied.map_or_else(|error| error.errno().into(), |bytes| bytes as i64)
}

pub(crate) fn poll<T: ExportedFile>(file: &T) -> sys::umn_readiness {
    match file.poll() {
        Readiness::Idle => sys::UMN_IDLE,
        Readiness::Readable => sys::UMN_READABLE,
        Readiness::HungUp => sys::UMN_HUNG_UP,
    }
}

/// # Safety
///
/// `output` is ours during the call.
pub(crate) unsafe fn describe<T: ExportedFile>(file: &T, output: *mut sys::seq_file) {
    // SAFETY: The caller vouches for `output`, and the name ends in a NUL.
    file.describe(|name, value| unsafe { sys::umn_describe_line(output, name.as_ptr(), value) });
}

/// # Safety
///
/// The caller holds the mapping lock of `mapping.space` for writing.
pub(crate) unsafe fn mmap<T: ExportedFile>(file: &T, mapping: &mut sys::umn_mapping) -> c_int {
    let request = MapRequest {
        offset: mapping.offset as usize,
        bytes: mapping.bytes as usize,
        shared: mapping.shared,
    };
    // SAFETY: The caller vouches for it.
    let lock = unsafe { MappingLock::held(SpaceId(mapping.space as usize)) };
    let rights = file.mmap(request, &lock);
    status(rights.map(|rights| {
        (mapping.writable, mapping.inherited) = (rights.writable, rights.inherited);
    }))
}

pub(crate) fn mapped<T: ExportedFile>(file: &T, offset: u64) {
    file.mapped(offset as usize);
}

pub(crate) fn unmapped<T: ExportedFile>(file: &T, offset: u64) {
    file.unmapped(offset as usize);
}

/// The page lives as long as the file, since nothing can borrow the file mutably to change it.
pub(crate) fn page<T: ExportedFile>(file: &T, offset: u64) -> *mut c_void {
    let page = file.page(offset as usize);
    page.map_or(null_mut(), |page| page.start().as_ptr().cast())
}

pub(crate) fn invalidate<T: ExportedListener>(listener: &T, call: &sys::umn_invalidation) {
    let change = match call.change {
        sys::UMN_UNMAP => Change::Unmap,
        sys::UMN_CLEAR => Change::Clear,
        sys::UMN_MAPPING_PROTECTION => Change::MappingProtection,
        sys::UMN_PAGE_PROTECTION => Change::PageProtection,
        sys::UMN_TO_DEVICE => Change::ToDevice,
        _ => Change::Unknown,
    };
    listener.invalidate(Invalidation {
        span: Span {
            start: call.start,
            end: call.end,
        },
        change,
        is_start: call.is_start,
        may_sleep: call.may_sleep,
    });
}

pub(crate) fn release<T: ExportedListener>(listener: &T) {
    listener.release();
}

/// Oopses, as a panic does under the `kernel` crate. Formatting the message would need indirect
/// calls, so it gives the place alone.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    if let Some(place) = info.location() {
        let file = place.file();
        // SAFETY: The name is valid for that many bytes.
        unsafe { sys::umn_report_panic(file.as_ptr().cast(), file.len(), place.line()) };
    }
    // SAFETY: The instruction traps, and the kernel ends the task.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!("ud2", options(noreturn, nostack))
    }
    // SAFETY: As above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!("udf #0", options(noreturn, nostack))
    }
}
