// SPDX-License-Identifier: GPL-2.0

//! Locks and atomics.

use core::{
    cell::UnsafeCell,
    ffi::{c_char, CStr},
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    sync::atomic::{
        fence, AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
    },
};

use super::sys;
use crate::{
    os::error::{Result, ENOMEM},
    protocol::words::{Atomics, Word},
};

/// Memory that only lockdep uses.
pub(crate) struct LockKey(UnsafeCell<sys::umn_lock_key>);

// SAFETY: Rust never reads or writes it, and lockdep does its own locking.
unsafe impl Sync for LockKey {}

impl LockKey {
    pub(crate) const fn new() -> Self {
        Self(UnsafeCell::new(sys::umn_lock_key { words: [0; 4] }))
    }
}

/// What lockdep knows a lock by.
pub(crate) struct LockClass(pub(crate) &'static CStr, pub(crate) &'static LockKey);

/// Makes the class of all the locks that are made at this place.
macro_rules! lock_class {
    ($name:literal) => {{
        static KEY: $crate::os::LockKey = $crate::os::LockKey::new();
        $crate::os::LockClass($name, &KEY)
    }};
}
pub(crate) use lock_class;

/// A kind of lock that the glue allocates.
///
/// # Safety
///
/// `NEW` gives null or a new lock. Between `LOCK` and `UNLOCK` no other thread gets past `LOCK`.
pub(crate) unsafe trait RawLock: Sized {
    const NEW: unsafe extern "C" fn(*const c_char, *mut sys::umn_lock_key) -> *mut Self;
    const FREE: unsafe extern "C" fn(*mut Self);
    const LOCK: unsafe extern "C" fn(*mut Self);
    const UNLOCK: unsafe extern "C" fn(*mut Self);
}

macro_rules! raw_lock {
    ($name:ident, $new:ident, $free:ident, $lock:ident, $unlock:ident) => {
        // SAFETY: These are the kernel's own operations on that kind of lock.
        unsafe impl RawLock for sys::$name {
            const NEW: unsafe extern "C" fn(*const c_char, *mut sys::umn_lock_key) -> *mut Self =
                sys::$new;
            const FREE: unsafe extern "C" fn(*mut Self) = sys::$free;
            const LOCK: unsafe extern "C" fn(*mut Self) = sys::$lock;
            const UNLOCK: unsafe extern "C" fn(*mut Self) = sys::$unlock;
        }
    };
}

raw_lock!(
    spinlock,
    umn_spinlock_new,
    umn_spinlock_free,
    umn_spinlock_lock,
    umn_spinlock_unlock
);
raw_lock!(
    mutex,
    umn_mutex_new,
    umn_mutex_free,
    umn_mutex_lock,
    umn_mutex_unlock
);

/// # Invariants
///
/// `raw` is a live lock of ours. Only the thread that holds it touches `value`.
pub(crate) struct Lock<T, R: RawLock> {
    raw: NonNull<R>,
    value: UnsafeCell<T>,
}

pub(crate) type SpinLock<T> = Lock<T, sys::spinlock>;
pub(crate) type SpinLockGuard<'a, T> = Guard<'a, T, sys::spinlock>;
pub(crate) type Mutex<T> = Lock<T, sys::mutex>;

// SAFETY: It owns a `T`, and any thread may free the lock.
unsafe impl<T: Send, R: RawLock> Send for Lock<T, R> {}
// SAFETY: The lock gives the value to one thread at a time.
unsafe impl<T: Send, R: RawLock> Sync for Lock<T, R> {}

impl<T, R: RawLock> Lock<T, R> {
    pub(crate) fn new(value: T, class: LockClass) -> Result<Self> {
        // SAFETY: The name and the key are static, as lockdep needs.
        let raw = unsafe { R::NEW(class.0.as_ptr(), class.1 .0.get()) };
        // INVARIANT: Just made.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            value: UnsafeCell::new(value),
        })
    }

    pub(crate) fn lock(&self) -> Guard<'_, T, R> {
        // SAFETY: By the invariants the lock is live.
        unsafe { R::LOCK(self.raw.as_ptr()) };
        // INVARIANT: Just locked.
        Guard(self, PhantomData)
    }
}

impl<T, R: RawLock> Drop for Lock<T, R> {
    fn drop(&mut self) {
        // SAFETY: By the invariants the lock is ours, and no guard borrows it.
        unsafe { R::FREE(self.raw.as_ptr()) };
    }
}

/// # Invariants
///
/// This thread holds the lock. The marker keeps the guard on this thread.
pub(crate) struct Guard<'a, T, R: RawLock>(&'a Lock<T, R>, PhantomData<*mut T>);

impl<T, R: RawLock> Guard<'_, T, R> {
    /// Leaves it to the caller to unlock.
    pub(super) fn into_raw(self) -> *mut R {
        ManuallyDrop::new(self).0.raw.as_ptr()
    }
}

impl<T, R: RawLock> Deref for Guard<'_, T, R> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the invariants we hold the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T, R: RawLock> DerefMut for Guard<'_, T, R> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the invariants we hold the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T, R: RawLock> Drop for Guard<'_, T, R> {
    fn drop(&mut self) {
        // SAFETY: By the invariants this thread holds the lock.
        unsafe { R::UNLOCK(self.0.raw.as_ptr()) };
    }
}

// No word is shared with the kernel's C, so Rust's memory model serves, as it does in userspace.
macro_rules! word {
    ($name:ident, $atomic:ty, $value:ty) => {
        #[repr(transparent)]
        pub(crate) struct $name($atomic);

        impl Word<$value> for $name {
            fn new(value: $value) -> Self {
                Self(<$atomic>::new(value))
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
                let exchanged = self.0.compare_exchange(expected, new, Relaxed, Relaxed);
                exchanged.map(drop)
            }
        }
    };
}

word!(Word32, AtomicU32, u32);
word!(Word64, AtomicU64, u64);

/// The atomics of `core`.
pub(crate) struct Native;

impl Atomics for Native {
    type Word32 = Word32;
    type Word64 = Word64;

    fn full_fence() {
        fence(SeqCst);
    }
}
