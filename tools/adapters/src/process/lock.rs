// SPDX-License-Identifier: BSD-2-Clause

//! State that a fork child starts without, and a lock that a signal handler cannot hang on.

use std::{
    cell::UnsafeCell,
    mem::zeroed,
    ops::{Deref, DerefMut},
    ptr::from_ref,
    sync::atomic::{
        AtomicBool, AtomicU32, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
    },
};

use rustix::{
    io::Errno,
    mm::{Advice, madvise},
    thread::futex::{self, Flags, Timespec},
};

use super::this_thread;

/// Has its pages to itself, of any size that the architecture allows.
#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(65536)))]
pub(crate) struct Paged<T>(pub(crate) T);

/// A static that is all zeroes in a fork child. Unlike a fork handler, this makes no fork wait, and
/// also sees a raw `clone`.
pub(crate) struct PerProcess<T>(Paged<(AtomicBool, T)>);

impl<T> PerProcess<T> {
    /// # Safety
    ///
    /// Zeroes are a valid `T`.
    pub(crate) const unsafe fn new() -> Self {
        // SAFETY: The caller vouches for it.
        Self(unsafe { zeroed() })
    }

    #[inline(always)]
    pub(crate) fn for_reading(&'static self) -> &'static T {
        &self.0.0.1
    }

    #[inline(always)]
    pub(crate) fn for_writing(&'static self) -> &'static T {
        if !self.0.0.0.load(Acquire) {
            self.mark();
        }
        self.for_reading()
    }

    #[cold]
    fn mark(&self) {
        let pages = from_ref(self).cast_mut().cast();
        // Where this fails, so does opening a monitor, and nothing is cached.
        // SAFETY: The pages hold only this value, of which zeroes are a valid one.
        let _ = unsafe { madvise(pages, size_of::<Self>(), Advice::LinuxWipeOnFork) };
        self.0.0.0.store(true, Release);
    }
}

/// Zeroes are one that is free, if they are a valid `T`.
pub(crate) struct Lock<T> {
    owner: AtomicUsize,
    has_sleepers: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: Only the thread that owns the lock reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Locked<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    /// `None` if this thread has the lock already, as when a signal handler has interrupted it, or
    /// if its owner keeps it for longer than `patience`.
    #[inline]
    pub(crate) fn lock(&self, patience: Option<&Timespec>) -> Option<Locked<'_, T>> {
        let thread = this_thread();
        while let Err(owner) = self.owner.compare_exchange(0, thread, Acquire, Relaxed) {
            if owner == thread || !self.wait(patience) {
                return None;
            }
        }
        Some(Locked(self))
    }

    #[cold]
    fn wait(&self, patience: Option<&Timespec>) -> bool {
        self.has_sleepers.store(1, SeqCst);
        self.owner.load(SeqCst) == 0
            || futex::wait(&self.has_sleepers, Flags::PRIVATE, 1, patience) != Err(Errno::TIMEDOUT)
    }

    #[inline]
    pub(crate) fn is_held_here(&self) -> bool {
        let owner = self.owner.load(Relaxed);
        owner != 0 && owner == this_thread()
    }
}

impl<T> Drop for Locked<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.owner.store(0, SeqCst);
        if self.0.has_sleepers.load(SeqCst) != 0 {
            self.0.has_sleepers.store(0, SeqCst);
            let _ = futex::wake(&self.0.has_sleepers, Flags::PRIVATE, i32::MAX as u32);
        }
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: This thread owns the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: This thread owns the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    // SAFETY: Zeroes are a number.
    static COUNT: PerProcess<Lock<u32>> = unsafe { PerProcess::new() };

    #[test]
    fn it_excludes_other_threads_and_refuses_its_owner() {
        let lock = COUNT.for_writing();
        let count = || (0..50_000).for_each(|_| *lock.lock(None).unwrap() += 1);
        thread::scope(|scope| [(); 4].map(|()| drop(scope.spawn(count))));
        let locked = lock.lock(None).unwrap();
        assert_eq!(*locked, 200_000);
        assert!(lock.lock(None).is_none());
        let moment = Timespec {
            tv_sec: 0,
            tv_nsec: 1000,
        };
        assert!(
            thread::spawn(move || lock.lock(Some(&moment)).is_none())
                .join()
                .unwrap()
        );

        let mut status = -1;
        // SAFETY: The child takes only this lock, and ends at once.
        unsafe {
            if libc::fork() == 0 {
                libc::_exit(lock.lock(None).map_or(1, |count| (*count != 0).into()));
            }
            libc::wait(&mut status);
        }
        assert_eq!(status, 0, "a fork child finds it free, and zero");
    }
}
