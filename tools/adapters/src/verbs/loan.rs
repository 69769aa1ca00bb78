// SPDX-License-Identifier: BSD-2-Clause

//! A `struct ibv_mr` of our own making, which a stack gets in the place of libibverbs'. The real
//! one can then be shared, or go before the stack has let go.

use std::ffi::c_int;

use super::sys::MemoryRegion;

const TAG: u32 = u32::from_le_bytes(*b"\xf5umn");

/// What keeps a loan's keys good.
pub(super) trait Backing: Send {
    /// Whether this is a fork child, which must leave its parent's registrations alone.
    fn is_inherited(&self) -> bool;

    /// Returns 0 if this may now be dropped, or else an `errno`.
    fn give_back(&self) -> c_int {
        0
    }
}

/// A loan is known by its contents, so that no lock or table is needed, even in a fork child.
///
/// # Invariants
///
/// `region.padding` is [`TAG`], and `this` is the box that holds it.
#[repr(C)]
pub(super) struct Loan<B: ?Sized = dyn Backing> {
    region: MemoryRegion,
    /// libibverbs keeps a few fields of its own after the public ones.
    _private: [u64; 4],
    this: Option<*mut Loan>,
    backing: B,
}

impl Loan {
    pub(super) fn make(like: MemoryRegion, backing: impl Backing + 'static) -> *mut MemoryRegion {
        let loan: *mut Self = Box::into_raw(Box::new(Loan {
            region: MemoryRegion {
                padding: TAG,
                ..like
            },
            _private: [0; 4],
            this: None,
            backing,
        }));
        // SAFETY: It was made just now.
        unsafe { (*loan).this = Some(loan) };
        loan.cast()
    }

    /// # Safety
    ///
    /// `region` is a live loan, or a live region of libibverbs'.
    pub(super) unsafe fn of(region: *mut MemoryRegion) -> Option<*mut Self> {
        // SAFETY: Both kinds have the padding. libibverbs' has the tag there only by a chance of
        // one in 2^32 that it is not cleared, and then the heap goes on for the few bytes more.
        unsafe {
            if (*region).padding != TAG {
                return None;
            }
            let this = (*region.cast::<Loan<()>>()).this;
            this.filter(|this| this.addr() == region.addr())
        }
    }

    /// Does what `ibv_dereg_mr` does.
    ///
    /// # Safety
    ///
    /// The loan is live, and is not used again if this returns 0.
    pub(super) unsafe fn end(loan: *mut Self) -> c_int {
        // SAFETY: The caller vouches for it, and by the invariant it is a box.
        unsafe {
            if (*loan).backing.is_inherited() {
                return 0;
            }
            let error = (*loan).backing.give_back();
            if error == 0 {
                // libibverbs may be given this memory next.
                (&raw mut (*loan).region.padding).write_volatile(0);
                (&raw mut (*loan).this).write_volatile(None);
                drop(Box::from_raw(loan));
            }
            error
        }
    }
}
