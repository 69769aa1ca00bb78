// SPDX-License-Identifier: GPL-2.0

//! A misc device with `poll` and `fasync`, which `kernel::miscdevice` lacks.
//!
//! C headers: `include/linux/miscdevice.h`, `include/linux/fs.h`

use core::{ffi::CStr, marker::PhantomData, pin::Pin};

use kernel::{
    alloc::{flags::GFP_KERNEL, KBox},
    bindings,
    ffi::{c_int, c_long, c_uint, c_ulong},
    fs::{file::flags, File},
    iov::IovIterDest,
    mm::virt::VmaNew,
    seq_file::SeqFile,
    seq_print,
    str::CStrExt,
    types::Opaque,
};

use super::{memory::boxed, task::namespace_owner, vma, waiters::Waiters};
use crate::os::{
    error::{Error, Result, EFAULT},
    interface::{Destination, Opener, Operations, Payer, Readiness},
};

/// Missing from the bindings. It equals the user-visible `RWF_NOWAIT`, so it cannot change.
const IOCB_NOWAIT: c_int = 8;

#[allow(improper_ctypes)]
extern "C" {
    /// The loader's record of this module. `ThisModule` cannot be had in a constant from here.
    static __this_module: Opaque<bindings::module>;
}

impl Destination for IovIterDest<'_> {
    fn room(&self) -> usize {
        self.len()
    }

    fn append(&mut self, bytes: &[u8]) -> Result {
        let whole = self.copy_to_iter(bytes) == bytes.len();
        whole.then_some(()).ok_or(EFAULT)
    }
}

/// What a file's `private_data` points to.
struct Opened<T> {
    operations: T,
    /// Kept here, so that no implementation of `Operations` can swap or share the fasync list.
    waiters: Waiters,
}

#[repr(C)]
struct Misc<T: Operations> {
    /// First, so that its address is that of the whole.
    raw: Opaque<bindings::miscdevice>,
    device: T::Device,
}

/// A registered device.
///
/// # Invariants
///
/// `raw` is registered.
pub(crate) struct Registration<T: Operations>(Pin<KBox<Misc<T>>>);

// SAFETY: `T::Device` is `Send`, and any thread may deregister.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: It has no methods that take `&self`.
unsafe impl<T: Operations> Sync for Registration<T> {}

impl<T: Operations<Waiters = Waiters>> Registration<T> {
    pub(crate) fn new(name: &'static CStr, mode: u16, device: T::Device) -> Result<Self> {
        let raw = Opaque::new(bindings::miscdevice {
            minor: bindings::MISC_DYNAMIC_MINOR as c_int,
            name: name.as_char_ptr(),
            fops: Vtable::<T>::TABLE,
            mode,
            ..pin_init::zeroed()
        });
        let misc = KBox::pin(Misc::<T> { raw, device }, GFP_KERNEL)?;
        // SAFETY: It is pinned, and on success `drop` deregisters it before it is freed.
        Error::check(unsafe { bindings::misc_register(misc.raw.get()) })?;
        // INVARIANT: Just registered.
        Ok(Self(misc))
    }
}

impl<T: Operations> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant it is registered.
        unsafe { bindings::misc_deregister(self.0.raw.get()) };
    }
}

struct Vtable<T>(PhantomData<T>);

impl<T: Operations<Waiters = Waiters>> Vtable<T> {
    const TABLE: &bindings::file_operations = &bindings::file_operations {
        // SAFETY: The static exists as long as this module does.
        owner: unsafe { __this_module.get() },
        open: Some(Self::open),
        release: Some(Self::release),
        unlocked_ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        read_iter: Some(Self::read_iter),
        poll: Some(Self::poll),
        mmap: Some(Self::mmap),
        fasync: Some(Self::fasync),
        show_fdinfo: Some(Self::show_fdinfo),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// [`Self::open`] opened `file`, which is not released during `'a`.
    unsafe fn borrow<'a>(file: *mut bindings::file) -> (&'a Opened<T>, &'a File) {
        // SAFETY: `open` stored an `Opened<T>`, which lives until `release`. The file is a stream,
        // so nobody uses its position, as `File` requires.
        unsafe { (&*(*file).private_data.cast(), File::from_raw_file(file)) }
    }

    fn make(device: &T::Device, file: &File) -> Result<KBox<Opened<T>>> {
        let opener = Opener {
            user: file.cred().euid().into_raw().val,
            namespace_owner: namespace_owner(file.cred()),
            read_write: file.flags() & flags::O_ACCMODE == flags::O_RDWR,
        };
        let waiters = Waiters::new()?;
        let operations = T::open(device, opener, waiters.clone())?;
        boxed(
            Opened {
                operations,
                waiters,
            },
            Payer::Kernel,
        )
    }

    /// # Safety
    ///
    /// Only `misc_open` calls this, through [`Self::TABLE`].
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The file is being opened.
        unsafe { bindings::stream_open(inode, file) };
        // SAFETY: `misc_open` stored our `miscdevice`, which is at offset 0 of a `Misc<T>`, and
        // holds off `misc_deregister` during this call.
        let misc = unsafe { &*(*file).private_data.cast::<Misc<T>>() };
        // SAFETY: The file is live, and nobody else can see it yet.
        let opened = Self::make(&misc.device, unsafe { File::from_raw_file(file) });
        match opened {
            Ok(this) => {
                // SAFETY: The field is the driver's, and nobody else can see the file yet.
                unsafe { (*file).private_data = KBox::into_raw(this).cast() };
                0
            }
            Err(error) => error.errno(),
        }
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` stored this box, and every other use of the file has ended.
        drop(unsafe { KBox::<Opened<T>>::from_raw((*file).private_data.cast()) });
        0
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn ioctl(file: *mut bindings::file, command: c_uint, arg: c_ulong) -> c_long {
        // SAFETY: The VFS holds the open file during the call.
        let (this, _) = unsafe { Self::borrow(file) };
        this.operations
            .ioctl(command, arg)
            .map_or_else(|error| error.errno() as c_long, |()| 0)
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn read_iter(
        kiocb: *mut bindings::kiocb,
        to: *mut bindings::iov_iter,
    ) -> isize {
        // SAFETY: The VFS holds the request and its open file during the call.
        let ((this, file), request) =
            unsafe { (Self::borrow((*kiocb).ki_filp), (*kiocb).ki_flags) };
        let may_wait = file.flags() & flags::O_NONBLOCK == 0 && request & IOCB_NOWAIT == 0;
        // SAFETY: The iterator is a destination, and is ours during the call.
        let buffer = unsafe { IovIterDest::from_raw(to) };
        this.operations
            .read(buffer, may_wait)
            .map_or_else(|error| error.errno() as isize, |bytes| bytes as isize)
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table,
    ) -> bindings::__poll_t {
        // SAFETY: The VFS holds the open file during the call.
        let (this, file) = unsafe { Self::borrow(file) };
        // SAFETY: This is the file's `poll` operation, and it keeps its waiters until `release`.
        unsafe { this.waiters.poll_wait(file, table) };
        match this.operations.poll() {
            Readiness::Idle => 0,
            Readiness::Readable => bindings::POLLIN | bindings::POLLRDNORM,
            Readiness::HungUp => bindings::POLLIN | bindings::POLLRDNORM | bindings::POLLHUP,
        }
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn mmap(
        file: *mut bindings::file,
        vma: *mut bindings::vm_area_struct,
    ) -> c_int {
        // SAFETY: The VFS holds the open file during the call.
        let (this, _) = unsafe { Self::borrow(file) };
        // SAFETY: The VMA is new, and `this` lives until the file is released.
        unsafe { vma::attach(&this.operations, VmaNew::from_raw(vma)) }
            .map_or_else(Error::errno, |()| 0)
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn fasync(fd: c_int, file: *mut bindings::file, on: c_int) -> c_int {
        // SAFETY: The VFS holds the open file during the call.
        let (this, file) = unsafe { Self::borrow(file) };
        // SAFETY: This is the file's `fasync` operation, and its waiters never change.
        unsafe { this.waiters.set_async(fd, file, on) }
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn show_fdinfo(output: *mut bindings::seq_file, file: *mut bindings::file) {
        // SAFETY: The VFS holds the open file during the call.
        let (this, _) = unsafe { Self::borrow(file) };
        // SAFETY: The output is ours during the call.
        let output = unsafe { SeqFile::from_raw(output) };
        this.operations
            .describe(|name, value| seq_print!(output, "{}:\t{}\n", name, value));
    }
}
