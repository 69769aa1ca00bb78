// SPDX-License-Identifier: GPL-2.0

//! Mappings whose pages a driver supplies on demand.
//!
//! C header: `include/linux/mm.h`

use core::marker::PhantomData;

use kernel::{
    alloc::allocator::Vmalloc,
    bindings,
    error::code::{EACCES, EBUSY, EFAULT, ENOMEM},
    mm::virt::{flags, VmaNew, VmaRef},
};

use super::task::id_of;
use crate::os::{
    error::Result,
    interface::{MapRequest, MappingLock, Pager},
};

/// Hands a new mapping to `pager`.
///
/// # Safety
///
/// `pager` must live as long as the file that is being mapped.
pub(super) unsafe fn attach<T: Pager>(pager: &T, vma: &VmaNew) -> Result {
    let raw = vma.as_ptr();
    // SAFETY: The VMA is live, and nobody else can see it yet.
    let offset = unsafe { (*raw).vm_pgoff };
    let request = MapRequest {
        offset,
        bytes: vma.end() - vma.start(),
        shared: vma.flags() & flags::SHARED != 0,
    };
    // SAFETY: A `VmaNew` exists only during `mmap`, which holds the lock.
    let rights = pager.mmap(request, &unsafe { MappingLock::held(id_of(vma.mm())) })?;
    if !rights.writable {
        vma.try_clear_maywrite().map_err(|_| EACCES)?;
    }
    if !rights.inherited {
        vma.set_dontcopy();
    }
    vma.set_dontexpand();
    vma.set_dontdump();
    vma.set_mixedmap();
    // SAFETY: A driver sets these fields of a new VMA. The VMA holds the file, so by our caller's
    // promise `pager` outlives every call of the operations.
    unsafe {
        (*raw).vm_private_data = core::ptr::from_ref(pager).cast_mut().cast();
        (*raw).vm_ops = Operations::<T>::TABLE;
    }
    pager.mapped(offset);
    Ok(())
}

struct Operations<T>(PhantomData<T>);

impl<T: Pager> Operations<T> {
    const TABLE: &bindings::vm_operations_struct = &bindings::vm_operations_struct {
        open: Some(Self::open),
        close: Some(Self::close),
        fault: Some(Self::fault),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `vma` is stable for `'a`, and is a VMA that [`attach`] gave to a `T`, or a copy of one.
    unsafe fn pager<'a>(vma: *mut bindings::vm_area_struct) -> (&'a T, usize) {
        // SAFETY: `attach` stored a `T` that lives as long as the VMA.
        unsafe { (&*(*vma).vm_private_data.cast(), (*vma).vm_pgoff) }
    }

    /// # Safety
    ///
    /// Only the memory manager calls this, through [`Self::TABLE`].
    unsafe extern "C" fn open(vma: *mut bindings::vm_area_struct) {
        // SAFETY: Only `attach` installs the table, and the caller holds the VMA.
        let (pager, offset) = unsafe { Self::pager(vma) };
        pager.mapped(offset);
    }

    /// # Safety
    ///
    /// Only the memory manager calls this, through [`Self::TABLE`].
    unsafe extern "C" fn close(vma: *mut bindings::vm_area_struct) {
        // SAFETY: Only `attach` installs the table, and the caller holds the VMA.
        let (pager, offset) = unsafe { Self::pager(vma) };
        pager.unmapped(offset);
    }

    /// # Safety
    ///
    /// Only the memory manager calls this, through [`Self::TABLE`].
    unsafe extern "C" fn fault(fault: *mut bindings::vm_fault) -> bindings::vm_fault_t {
        // SAFETY: The fault is valid during the call.
        let fault = unsafe { &(*fault).__bindgen_anon_1 };
        // SAFETY: Only `attach` installs the table, and a fault holds its VMA's read lock.
        let ((pager, _), vma) = unsafe { (Self::pager(fault.vma), VmaRef::from_raw(fault.vma)) };
        let inserted = pager
            .page(fault.pgoff)
            // SAFETY: By its invariants the page is part of a `vmalloc` allocation that lives as
            // long as `pager` is borrowed, which is past the last use of the result.
            .map(|page| unsafe { Vmalloc::to_page(page.start()) })
            .zip(vma.as_mixedmap_vma())
            .ok_or(EFAULT)
            .and_then(|(page, vma)| vma.vm_insert_page(fault.address, &page));
        match inserted {
            Err(error) if error == ENOMEM => bindings::vm_fault_reason_VM_FAULT_OOM,
            // With `EBUSY`, another thread inserted the same page first.
            Err(error) if error != EBUSY => bindings::vm_fault_reason_VM_FAULT_SIGBUS,
            _ => bindings::vm_fault_reason_VM_FAULT_NOPAGE,
        }
    }
}
