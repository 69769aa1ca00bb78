// SPDX-License-Identifier: BSD-2-Clause

//! What a lookup returns.

use std::{
    fmt,
    mem::ManuallyDrop,
    ops::{Deref, Range},
    sync::Arc,
};

use super::{
    shared::{Reference, Shared},
    types::{Access, Backend},
};
use crate::{error::Result, monitor::Verdict};

/// Keeps a registration for a transfer, even if the cache drops it meanwhile.
///
/// Get a new handle for each transfer: a handle does not follow its memory.
#[must_use = "the registration may end as soon as the handle is dropped"]
pub struct Handle<'a, B: Backend> {
    shared: &'a Arc<Shared<B>>,
    entry: ManuallyDrop<Reference<B>>,
}

impl<'a, B: Backend> Handle<'a, B> {
    /// `entry` must have come from `shared`.
    #[inline]
    pub(super) fn new(shared: &'a Arc<Shared<B>>, entry: Reference<B>) -> Self {
        let entry = ManuallyDrop::new(entry);
        Self { shared, entry }
    }

    /// The registered addresses, which may be more than were asked for.
    pub fn range(&self) -> Range<usize> {
        self.entry.range.clone()
    }

    /// The registration's rights, which may be more than were asked for.
    pub fn access(&self) -> Access {
        self.entry.access
    }

    /// Has the module record the registration's pages, so that [`check`](Self::check) can tell a
    /// needless report from a replacement. Do this for a handle that will be held for long, as by a
    /// window. [`Watch::seal`](crate::Watch::seal) says what it costs and when it fails.
    pub fn seal(&self) -> Result<()> {
        self.entry.seal(&self.shared.backend)
    }

    /// Tells whether the handle is still good for `length` bytes at `address`. While nothing has
    /// been reported, it makes no system call. After a report, it needs a seal.
    ///
    /// ```
    /// use ummunotify::{Access, Cache, Options, Verdict, verbs::Verbs};
    ///
    /// let cache = Cache::new(Verbs::open(None)?, Options::default())?;
    /// let buffer = vec![1u8; 64 << 20];
    /// let address = buffer.as_ptr() as usize;
    /// let window = cache.get(address, 4096, Access::REMOTE_WRITE)?;
    /// window.seal()?;
    /// assert_eq!(window.check(address, 4096), Verdict::Same);
    ///
    /// drop(buffer);
    /// assert_eq!(window.check(address, 4096), Verdict::Unmapped);
    /// # Ok::<(), ummunotify::Error>(())
    /// ```
    pub fn check(&self, address: usize, length: usize) -> Verdict {
        self.entry.check(address, length)
    }

    /// The entry's slot, which now stands for the handle.
    #[cfg(feature = "capi")]
    #[inline]
    pub(crate) fn into_raw(handle: Self) -> std::ptr::NonNull<()> {
        ManuallyDrop::new(handle).entry.as_raw().cast()
    }
}

impl<B: Backend> Deref for Handle<'_, B> {
    type Target = B::Registration;

    #[inline]
    fn deref(&self) -> &B::Registration {
        &self.entry.registration
    }
}

impl<B: Backend> Drop for Handle<'_, B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let entry = unsafe { ManuallyDrop::take(&mut self.entry) };
        self.shared.release(entry);
    }
}

impl<B: Backend> fmt::Debug for Handle<'_, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        describe::<B>("Handle", &self.entry, formatter)
    }
}

/// A [`Handle`] that borrows nothing, so that it can live in a request or go to another thread.
///
/// It keeps the backend alive, even after the cache is dropped. Making and dropping one each cost
/// an atomic operation on a word that all the cache's threads share.
///
/// ```
/// use ummunotify::{Access, Cache, Options, OwnedHandle, verbs::Verbs};
///
/// struct Request {
///     region: OwnedHandle<Verbs>,
///     buffer: Vec<u8>,
/// }
///
/// let cache = Cache::new(Verbs::open(None)?, Options::default())?;
/// let buffer = vec![1; 100_000];
/// let region = cache.get(buffer.as_ptr() as usize, buffer.len(), Access::empty())?.into();
/// let request = Request { region, buffer };
/// let send = move || println!("{:p} {}", request.buffer.as_ptr(), request.region.local_key());
/// std::thread::spawn(send).join().unwrap();
/// # Ok::<(), ummunotify::Error>(())
/// ```
#[must_use = "the registration may end as soon as the handle is dropped"]
pub struct OwnedHandle<B: Backend> {
    shared: ManuallyDrop<Arc<Shared<B>>>,
    entry: ManuallyDrop<Reference<B>>,
}

impl<B: Backend> OwnedHandle<B> {
    /// The registered addresses, which may be more than were asked for.
    pub fn range(&self) -> Range<usize> {
        self.entry.range.clone()
    }

    /// The registration's rights, which may be more than were asked for.
    pub fn access(&self) -> Access {
        self.entry.access
    }

    /// See [`Handle::seal`].
    pub fn seal(&self) -> Result<()> {
        self.entry.seal(&self.shared.backend)
    }

    /// See [`Handle::check`].
    pub fn check(&self, address: usize, length: usize) -> Verdict {
        self.entry.check(address, length)
    }
}

impl<B: Backend> From<Handle<'_, B>> for OwnedHandle<B> {
    fn from(handle: Handle<'_, B>) -> Self {
        let mut handle = ManuallyDrop::new(handle);
        Self {
            shared: ManuallyDrop::new(Arc::clone(handle.shared)),
            // SAFETY: The handle is neither used again nor dropped.
            entry: ManuallyDrop::new(unsafe { ManuallyDrop::take(&mut handle.entry) }),
        }
    }
}

impl<B: Backend> Deref for OwnedHandle<B> {
    type Target = B::Registration;

    #[inline]
    fn deref(&self) -> &B::Registration {
        &self.entry.registration
    }
}

impl<B: Backend> Drop for OwnedHandle<B> {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let entry = unsafe { ManuallyDrop::take(&mut self.entry) };
        self.shared.release(entry);
        // A fork child must not close the parent's backend.
        if !self.shared.guard.in_child() {
            // SAFETY: The field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.shared) };
        }
    }
}

impl<B: Backend> fmt::Debug for OwnedHandle<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        describe::<B>("OwnedHandle", &self.entry, formatter)
    }
}

fn describe<B: Backend>(name: &str, entry: &Reference<B>, to: &mut fmt::Formatter) -> fmt::Result {
    to.debug_struct(name)
        .field("range", &format_args!("{:#x?}", entry.range))
        .field("access", &entry.access)
        .finish_non_exhaustive()
}
