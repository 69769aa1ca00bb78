// SPDX-License-Identifier: GPL-2.0

//! A kernel with one address space. The module's code runs on one thread at a time, and a test
//! plays the other threads wherever that code yields the CPU.

use std::{
    cell::{Cell, RefCell},
    ffi::CStr,
    mem::MaybeUninit,
    ops::{Deref, DerefMut},
    sync::{self, MutexGuard, OnceLock, Weak},
};

pub(super) use super::interface::Listener as Attachable;
use super::{
    error::{EFAULT, Result},
    interface::{Listener, Lookup, MappingLock, PageId, Payer, SpaceId},
    tree::CALLS,
};
use crate::{
    atomic::{self, AtomicU32, AtomicU64, Ordering},
    protocol::words::{Atomics, Word},
};

pub(super) mod tree {
    pub(crate) use crate::os::tree::*;
}

/// Small, so that loom has few words to track.
pub(crate) const PAGE_SIZE: usize = 256;

thread_local! {
    static LISTENER: RefCell<Option<Weak<dyn Listener>>> = const { RefCell::new(None) };
    /// The listeners of dropped notifiers, until a grace period.
    pub(crate) static LINGERING: RefCell<Vec<sync::Arc<dyn Listener>>> = RefCell::default();
    static LOCKS_HELD: Cell<usize> = const { Cell::new(0) };
    /// What other threads do at the next yield. It may set itself again.
    pub(crate) static ON_YIELD: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) };
    /// What other threads do before each hold of a lock and each lookup of pages.
    pub(crate) static ON_STEP: Cell<Option<Box<dyn FnMut()>>> = const { Cell::new(None) };
    /// The frame of each of the user's pages, from address 0.
    pub(crate) static FRAMES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    /// The most calls of tree functions that were made in one hold of a lock.
    pub(crate) static LONGEST_HOLD: Cell<usize> = const { Cell::new(0) };
    /// The user's memory, from address 0. Any access past its end faults.
    pub(crate) static USER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn listener() -> sync::Arc<dyn Listener> {
    LISTENER.with_borrow(|listener| listener.as_ref().unwrap().upgrade().unwrap())
}

pub(crate) fn yield_cpu() {
    assert_eq!(LOCKS_HELD.get(), 0, "slept under a lock");
    if let Some(others) = ON_YIELD.take() {
        others();
    }
}

pub(crate) fn let_others_step() {
    if let Some(mut others) = ON_STEP.take() {
        others();
        ON_STEP.set(Some(others));
    }
}

pub(crate) fn fatal_signal_pending() -> bool {
    false
}

pub(crate) fn identify_pages(start: u64, ids: &mut [PageId], _: Lookup) -> usize {
    assert_eq!(LOCKS_HELD.get(), 0, "looked pages up under a lock");
    let_others_step();
    FRAMES.with_borrow(|frames| {
        let frames = frames.iter().skip(start as usize / PAGE_SIZE);
        let pairs = ids.iter_mut().zip(frames);
        pairs.map(|(id, frame)| *id = PageId(*frame)).count()
    })
}

pub(crate) fn await_callbacks() {
    LINGERING.take();
}

pub(crate) fn protection_replaces_pages() -> bool {
    false
}

pub(crate) fn total_ram_pages() -> u64 {
    1 << 30
}

pub(crate) fn copy_from_user(to: &mut [MaybeUninit<u8>], from: usize) -> Result {
    USER.with_borrow(|user| {
        let from = user.get(from..from + to.len()).ok_or(EFAULT)?;
        for (to, from) in to.iter_mut().zip(from) {
            to.write(*from);
        }
        Ok(())
    })
}

pub(crate) fn copy_to_user(to: usize, from: &[u8]) -> Result {
    USER.with_borrow_mut(|user| {
        let to = user.get_mut(to..to + from.len()).ok_or(EFAULT)?;
        to.copy_from_slice(from);
        Ok(())
    })
}

pub(crate) type Boxed<T> = Box<T>;

pub(crate) fn boxed<T>(value: T, _: Payer) -> Result<Box<T>> {
    Ok(Box::new(value))
}

macro_rules! derefs {
    ($wrapper:ty, $target:ty $(, $mutable:ident)?) => {
        impl<T> Deref for $wrapper {
            type Target = $target;

            fn deref(&self) -> &$target {
                &self.0
            }
        }

        $(impl<T> $mutable for $wrapper {
            fn deref_mut(&mut self) -> &mut $target {
                &mut self.0
            }
        })?
    };
}

pub(crate) struct Arc<T>(sync::Arc<T>);
derefs!(Arc<T>, T);

impl<T> Arc<T> {
    pub(crate) fn new(value: T, _: Payer) -> Result<Self> {
        Ok(Self(value.into()))
    }
}

impl<T> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) struct Array<T>(Vec<T>);
derefs!(Array<T>, [T], DerefMut);

impl<T> Array<T> {
    pub(crate) fn new(len: usize, make: impl FnMut() -> T) -> Result<Self> {
        Ok(Self(std::iter::repeat_with(make).take(len).collect()))
    }
}

pub(crate) struct SetOnce<T>(OnceLock<T>);

impl<T> SetOnce<T> {
    pub(crate) fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn as_ref(&self) -> Option<&T> {
        self.0.get()
    }

    pub(crate) fn populate(&self, value: T) -> bool {
        self.0.set(value).is_ok()
    }
}

pub(crate) type LockClass = &'static CStr;

macro_rules! lock_class {
    ($name:literal) => {
        $name
    };
}
pub(crate) use lock_class;

pub(crate) struct SpinLock<T>(sync::Mutex<T>);
pub(crate) type Mutex<T> = SpinLock<T>;
pub(crate) struct SpinLockGuard<'a, T>(MutexGuard<'a, T>);
derefs!(SpinLockGuard<'_, T>, T, DerefMut);

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T, _: LockClass) -> Result<Self> {
        Ok(Self(value.into()))
    }

    pub(crate) fn lock(&self) -> SpinLockGuard<'_, T> {
        if LOCKS_HELD.get() == 0 {
            let_others_step();
        }
        LOCKS_HELD.set(LOCKS_HELD.get() + 1);
        CALLS.set(0);
        SpinLockGuard(match self.0.try_lock() {
            Ok(guard) => guard,
            // A failed test still closes its files.
            Err(sync::TryLockError::Poisoned(failed)) => failed.into_inner(),
            Err(sync::TryLockError::WouldBlock) => panic!("deadlock"),
        })
    }
}

impl<T> Drop for SpinLockGuard<'_, T> {
    fn drop(&mut self) {
        LOCKS_HELD.set(LOCKS_HELD.get() - 1);
        LONGEST_HOLD.set(LONGEST_HOLD.get().max(CALLS.get()));
    }
}

#[derive(Clone)]
pub(crate) struct Waiters;

impl Waiters {
    pub(crate) fn wait<T>(&self, _: SpinLockGuard<'_, T>) -> Result {
        panic!("no test reads a file that would block")
    }

    pub(crate) fn wake_reader(&self) {}

    pub(crate) fn wake(&self, _hung_up: bool) {}
}

pub(crate) struct AddressSpace;

impl AddressSpace {
    pub(crate) fn current() -> Option<Self> {
        Some(Self)
    }

    pub(crate) fn id(&self) -> SpaceId {
        SpaceId(1)
    }

    pub(crate) fn is_alive(&self) -> bool {
        true
    }
}

pub(crate) struct Notifier<T: Listener>(sync::Arc<T>);

impl<T: Listener> Deref for Notifier<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Listener> Drop for Notifier<T> {
    fn drop(&mut self) {
        LINGERING.with_borrow_mut(|lingering| lingering.push(self.0.clone()));
    }
}

impl<T: Listener> Notifier<T> {
    /// # Safety
    ///
    /// Nothing is needed here. It is `unsafe` as the shipped back ends' are.
    pub(crate) unsafe fn new(listener: T, _: Option<&MappingLock>) -> Result<Self> {
        let listener = sync::Arc::new(listener);
        LISTENER.set(Some(sync::Arc::downgrade(&listener) as _));
        Ok(Self(listener))
    }
}

macro_rules! word {
    ($name:ident, $atomic:ident, $value:ty) => {
        pub(crate) struct $name(pub(crate) $atomic);

        impl Word<$value> for $name {
            fn new(value: $value) -> Self {
                Self($atomic::new(value))
            }

            fn load(&self) -> $value {
                self.0.load(Ordering::Relaxed)
            }

            fn load_acquire(&self) -> $value {
                self.0.load(Ordering::Acquire)
            }

            fn store(&self, value: $value) {
                self.0.store(value, Ordering::Relaxed);
            }

            fn store_release(&self, value: $value) {
                self.0.store(value, Ordering::Release);
            }

            fn fetch_add(&self, value: $value) -> $value {
                self.0.fetch_add(value)
            }

            fn exchange_if(&self, expected: $value, new: $value) -> Result<(), $value> {
                self.0.exchange_if(expected, new)
            }
        }
    };
}

word!(Word32, AtomicU32, u32);
word!(Word64, AtomicU64, u64);

pub(crate) struct Native;

impl Atomics for Native {
    type Word32 = Word32;
    type Word64 = Word64;

    fn full_fence() {
        atomic::fence(Ordering::SeqCst);
    }
}
