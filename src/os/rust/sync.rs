// SPDX-License-Identifier: GPL-2.0

//! Locks and atomics.

use core::{ffi::CStr, pin::Pin};

pub(crate) use kernel::sync::SpinLockGuard;
use kernel::{
    alloc::{flags::GFP_KERNEL_ACCOUNT, KBox},
    init::InPlaceInit,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        lock::{self, mutex::MutexBackend, spinlock::SpinLockBackend, Backend, Guard},
        LockClassKey,
    },
};

use super::compat;
use crate::{
    os::error::Result,
    protocol::words::{Atomics, Word},
};

/// What lockdep knows a lock by.
pub(crate) struct LockClass(
    pub(crate) &'static CStr,
    pub(crate) Pin<&'static LockClassKey>,
);

/// Makes the class of all the locks that are made at this place.
macro_rules! lock_class {
    ($name:literal) => {
        $crate::os::LockClass($name, ::kernel::static_lock_class!())
    };
}
pub(crate) use lock_class;

/// A lock on the heap, so that its owner can move.
pub(crate) struct Lock<T, B: Backend>(Pin<KBox<lock::Lock<T, B>>>);

pub(crate) type SpinLock<T> = Lock<T, SpinLockBackend>;
pub(crate) type Mutex<T> = Lock<T, MutexBackend>;

impl<T, B: Backend> Lock<T, B> {
    pub(crate) fn new(value: T, class: LockClass) -> Result<Self> {
        let lock = lock::Lock::new(value, class.0, class.1);
        Ok(Self(KBox::pin_init(lock, GFP_KERNEL_ACCOUNT)?))
    }

    pub(crate) fn lock(&self) -> Guard<'_, T, B> {
        self.0.lock()
    }
}

macro_rules! word {
    ($name:ident, $value:ty) => {
        #[repr(transparent)]
        pub(crate) struct $name(Atomic<$value>);

        impl Word<$value> for $name {
            fn new(value: $value) -> Self {
                Self(Atomic::new(value))
            }

            fn load(&self) -> $value {
                self.0.load(Relaxed)
            }

            fn load_acquire(&self) -> $value {
                self.0.load(Acquire)
            }

            fn store(&self, value: $value) {
                self.0.store(value, Relaxed);
            }

            fn store_release(&self, value: $value) {
                self.0.store(value, Release);
            }

            fn fetch_add(&self, value: $value) -> $value {
                self.0.fetch_add(value, Relaxed)
            }

            fn exchange_if(&self, expected: $value, new: $value) -> Result<(), $value> {
                self.0.cmpxchg(expected, new, Relaxed).map(drop)
            }
        }
    };
}

word!(Word32, u32);
word!(Word64, u64);

/// The kernel's own atomics.
pub(crate) struct Native;

impl Atomics for Native {
    type Word32 = Word32;
    type Word64 = Word64;

    fn full_fence() {
        compat::full_fence();
    }
}
