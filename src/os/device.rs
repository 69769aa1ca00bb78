// SPDX-License-Identifier: GPL-2.0

//! A misc device with `poll` and `fasync`, which `kernel::miscdevice` lacks.
//!
//! C headers: `include/linux/miscdevice.h`, `include/linux/fs.h`

use core::{marker::PhantomData, ptr};

use kernel::{
    bindings,
    error::to_result,
    fs::{file::flags::O_NONBLOCK, File},
    iov::IovIterDest,
    mm::virt::VmaNew,
    prelude::*,
    seq_file::SeqFile,
    sync::poll::PollTable,
    types::Opaque,
};

use super::{compat, vma};

/// Missing from the bindings. It equals the user-visible `RWF_NOWAIT`, so it cannot change.
const IOCB_NOWAIT: c_int = 8;

/// An open file of the device. Its ioctls take a pointer, to the same layout in compat mode.
pub(crate) trait Operations: vma::Pager + Send + Sized {
    /// What all files of the device have in common.
    type Device: Send + Sync;

    fn open(device: &Self::Device, file: &File) -> Result<Self>;
    fn ioctl(&self, file: &File, command: u32, argument: UserPtr) -> Result;
    fn read(&self, buffer: &mut IovIterDest<'_>, may_wait: bool) -> Result<usize>;
    fn poll(&self, file: &File, table: PollTable<'_>) -> u32;
    fn show_fdinfo(&self, output: &SeqFile);
    /// The list must belong to this file alone.
    fn fasync(&self) -> &Fasync;
}

/// Whom to signal for a file that has `O_ASYNC`.
///
/// # Invariants
///
/// The pointer is null or heads a list that only `fasync_helper` changes.
pub(crate) struct Fasync(Opaque<*mut bindings::fasync_struct>);

// SAFETY: The list is not tied to a thread.
unsafe impl Send for Fasync {}
// SAFETY: `fasync_helper` and `kill_fasync` do their own locking.
unsafe impl Sync for Fasync {}

impl Fasync {
    /// Needs no destructor: the VFS turns `O_ASYNC` off before it releases a file.
    pub(crate) fn new() -> Self {
        Self(Opaque::new(ptr::null_mut()))
    }

    /// Sends `SIGIO`, with one of the `POLL_*` reasons. Does not sleep.
    pub(crate) fn signal(&self, reason: u32) {
        // SAFETY: By the invariant this is a fasync list.
        unsafe { bindings::kill_fasync(self.0.get(), bindings::SIGIO as c_int, reason as c_int) };
    }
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

impl<T: Operations> Registration<T> {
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
        to_result(unsafe { bindings::misc_register(misc.raw.get()) })?;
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

impl<T: Operations> Vtable<T> {
    const TABLE: &bindings::file_operations = &bindings::file_operations {
        owner: compat::this_module(),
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
    unsafe fn borrow<'a>(file: *mut bindings::file) -> (&'a T, &'a File) {
        // SAFETY: `open` stored a `T`, which lives until `release`. The file is a stream, so
        // nobody uses its position, as `File` requires.
        unsafe { (&*(*file).private_data.cast(), File::from_raw_file(file)) }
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
        let opened = T::open(&misc.device, unsafe { File::from_raw_file(file) })
            .and_then(|this| Ok(KBox::new(this, GFP_KERNEL_ACCOUNT)?));
        match opened {
            Ok(this) => {
                // SAFETY: The field is the driver's, and nobody else can see the file yet.
                unsafe { (*file).private_data = KBox::into_raw(this).cast() };
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `open` stored this box, and every other use of the file has ended.
        drop(unsafe { KBox::<T>::from_raw((*file).private_data.cast()) });
        0
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn ioctl(file: *mut bindings::file, command: c_uint, arg: c_ulong) -> c_long {
        // SAFETY: The VFS holds the open file during the call.
        let (this, file) = unsafe { Self::borrow(file) };
        this.ioctl(file, command, UserPtr::from_addr(arg))
            .map_or_else(|error| error.to_errno() as c_long, |()| 0)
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
        let may_wait = file.flags() & O_NONBLOCK == 0 && request & IOCB_NOWAIT == 0;
        // SAFETY: The iterator is a destination, and is ours during the call.
        this.read(unsafe { IovIterDest::from_raw(to) }, may_wait)
            .map_or_else(|error| error.to_errno() as isize, |bytes| bytes as isize)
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
        // SAFETY: The table is null or valid during the call.
        this.poll(file, unsafe { PollTable::from_raw(table) })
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
        unsafe { vma::attach(this, VmaNew::from_raw(vma)) }.map_or_else(Error::to_errno, |()| 0)
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn fasync(fd: c_int, file: *mut bindings::file, on: c_int) -> c_int {
        // SAFETY: The VFS holds the open file during the call.
        let (this, _) = unsafe { Self::borrow(file) };
        // SAFETY: The file is live, and the pointer heads a fasync list.
        unsafe { bindings::fasync_helper(fd, file, on, this.fasync().0.get()) }
    }

    /// # Safety
    ///
    /// Only the VFS calls this, through [`Self::TABLE`].
    unsafe extern "C" fn show_fdinfo(output: *mut bindings::seq_file, file: *mut bindings::file) {
        // SAFETY: The VFS holds the open file during the call.
        let (this, _) = unsafe { Self::borrow(file) };
        // SAFETY: The output is ours during the call.
        this.show_fdinfo(unsafe { SeqFile::from_raw(output) });
    }
}
