// SPDX-License-Identifier: GPL-2.0

//! How a back end calls the rest of the module: for file operations, page faults and the notifier.

use core::{ffi::CStr, marker::PhantomData, ptr::NonNull};

use super::error::Result;
use crate::protocol::event::Span;

/// Names an address space, for as long as something else keeps it from being freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SpaceId(pub(super) usize);

impl SpaceId {
    /// A kernel address, so it must not reach userspace.
    pub(crate) fn key(self) -> u64 {
        self.0 as u64
    }
}

/// Shows that this thread holds the mapping lock of an address space, for writing.
pub(crate) struct MappingLock(SpaceId, PhantomData<*mut ()>);

impl MappingLock {
    /// # Safety
    ///
    /// This thread holds that lock for as long as the result lives.
    pub(super) unsafe fn held(space: SpaceId) -> Self {
        Self(space, PhantomData)
    }

    pub(crate) fn space(&self) -> SpaceId {
        self.0
    }
}

/// Who is charged for an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Payer {
    /// The caller's cgroup. If that is full, the caller waits for its reclaim.
    Cgroup,
    /// Nobody. It is for a few bytes, where no user may be able to cause a wait.
    Kernel,
}

/// Something of which each user may hold only so much.
#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Watches,
    Files,
    Pages,
}

/// Tells one page of memory from all others. Its frame follows from it, so it has no other use.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct PageId(pub(super) usize);

/// How to look a page up.
#[derive(Clone, Copy)]
pub(crate) struct Lookup {
    /// As for a write, which breaks copy-on-write.
    pub(crate) write: bool,
    /// Takes the mapping lock, and any fault that waits for no locked page and no userfaultfd.
    pub(crate) may_fault: bool,
}

/// Who is opening the device. The ids are those of the initial user namespace.
#[derive(Clone, Copy)]
pub(crate) struct Opener {
    pub(crate) user: u32,
    /// The maker of the opener's outermost user namespace. The initial one is root's.
    pub(crate) namespace_owner: u32,
    /// The file is `O_RDWR`.
    pub(crate) read_write: bool,
}

/// The user's buffer of a `read()`.
pub(crate) trait Destination {
    /// The number of bytes that are still free.
    fn room(&self) -> usize;

    /// Fails with `EFAULT` unless all of `bytes` were copied. May sleep, and call the notifier.
    fn append(&mut self, bytes: &[u8]) -> Result;
}

/// What `poll` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Idle,
    Readable,
    /// Readable too.
    HungUp,
}

/// An open file of the device. Its ioctls take a pointer, to the same layout in compat mode.
pub(crate) trait Operations: Pager + Send + Sized {
    /// What all files of the device have in common.
    type Device: Send + Sync;
    /// The back end's type for those who wait on a file.
    type Waiters;

    /// `poll` and `O_ASYNC` on this file listen to `waiters`.
    fn open(device: &Self::Device, opener: Opener, waiters: Self::Waiters) -> Result<Self>;
    fn ioctl(&self, command: u32, argument: usize) -> Result;
    fn read(&self, buffer: &mut impl Destination, may_wait: bool) -> Result<usize>;
    /// Must not sleep.
    fn poll(&self) -> Readiness;
    /// Gives the name and the value of each line of the file's `fdinfo`.
    fn describe(&self, line: impl FnMut(&CStr, u64));
}

/// What a caller of `mmap` asks for.
#[derive(Clone, Copy)]
pub(crate) struct MapRequest {
    /// In pages, from the start of the file.
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
    pub(crate) shared: bool,
}

/// What a mapping may do. None can be grown, or is part of a core dump.
#[derive(Clone, Copy)]
pub(crate) struct MapRights {
    /// Without this, asking for `PROT_WRITE` fails with `EACCES`, now or later.
    pub(crate) writable: bool,
    /// A fork child gets the mapping too.
    pub(crate) inherited: bool,
}

/// A page that may be mapped into userspace.
///
/// # Invariants
///
/// It starts a page of a `vmalloc` allocation that is live during `'a`, and that the kernel only
/// accesses atomically.
pub(crate) struct SharedPage<'a>(NonNull<u8>, PhantomData<&'a ()>);

impl SharedPage<'_> {
    /// # Safety
    ///
    /// The invariants must hold for `start`.
    pub(super) unsafe fn new(start: NonNull<u8>) -> Self {
        Self(start, PhantomData)
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.0
    }
}

/// Backs the mappings of one file. Offsets count pages from the start of the file.
pub(crate) trait Pager: Sync {
    /// Checks a new mapping in the address space of `lock`.
    fn mmap(&self, request: MapRequest, lock: &MappingLock) -> Result<MapRights>;

    /// A mapping that starts at `offset` was made, by `mmap` or by a copy, move or split.
    fn mapped(&self, offset: usize);

    /// Undoes one call of [`Self::mapped`]. The offsets match for mappings that cannot be split.
    fn unmapped(&self, offset: usize);

    /// The page at `offset`. With none, the access raises `SIGBUS`.
    fn page(&self, offset: usize) -> Option<SharedPage<'_>>;
}

/// The kernel's reason for an invalidation: its `enum mmu_notifier_event`, on any kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Unmap,
    Clear,
    /// `PROTECTION_VMA`.
    MappingProtection,
    /// `PROTECTION_PAGE` and `SOFT_DIRTY`.
    PageProtection,
    /// `MIGRATE` and `EXCLUSIVE`.
    ToDevice,
    Unknown,
}

/// One call of a notifier.
#[derive(Clone, Copy)]
pub(crate) struct Invalidation {
    pub(crate) span: Span,
    pub(crate) change: Change,
    /// There is one call before the page tables change, and another afterwards.
    pub(crate) is_start: bool,
    /// Only the OOM reaper's calls may not.
    pub(crate) may_sleep: bool,
}

/// Receives an address space's invalidations. The methods run under the memory manager's locks,
/// and perhaps in reclaim, so they must not allocate.
pub(crate) trait Listener: Send + Sync + 'static {
    fn invalidate(&self, call: Invalidation);

    /// Called, perhaps more than once, if the address space dies before the notifier is dropped.
    /// May sleep.
    fn release(&self);
}
