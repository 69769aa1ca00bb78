// SPDX-License-Identifier: GPL-2.0

//! Facts about the machine and the current task that C provides as macros and inline functions.

use kernel::{
    bindings,
    cred::Credential,
    current,
    mm::Mm,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
    },
    task::Task,
};

use crate::os::interface::SpaceId;

#[cfg(not(any(CONFIG_X86_64, CONFIG_ARM64)))]
compile_error!("ummunotify knows the address tags of x86-64 and arm64 only");

pub(super) fn id_of(mm: &Mm) -> SpaceId {
    SpaceId(mm.as_raw().addr())
}

/// Keeps an address space's identity, but not its pages.
pub(crate) struct AddressSpace(ARef<Mm>);

impl AddressSpace {
    pub(crate) fn current() -> Option<Self> {
        current!().mm().map(|mm| Self(ARef::from(&**mm)))
    }

    pub(crate) fn id(&self) -> SpaceId {
        id_of(&self.0)
    }

    /// Whether it still has users. Taking one, as `mmget_not_zero` does, could leave us the last.
    pub(crate) fn is_alive(&self) -> bool {
        // SAFETY: We hold the `mm`, so the field is valid.
        let users = unsafe { &raw mut (*self.0.as_raw()).__bindgen_anon_1.mm_users.counter };
        // SAFETY: As above, and as an `atomic_t` it is aligned and only accessed atomically.
        unsafe { Atomic::<i32>::from_ptr(users) }.load(Relaxed) != 0
    }
}

/// A kernel thread has none, even while it borrows one.
pub(crate) fn current_address_space() -> Option<SpaceId> {
    current!().mm().map(|mm| id_of(mm))
}

/// Strips the tag from an address of the current task, as `untagged_addr()` does.
#[cfg(CONFIG_ADDRESS_MASKING)]
pub(crate) fn untagged(address: u64) -> u64 {
    current!().mm().map_or(address, |mm| {
        // SAFETY: `mm` is the current task's, so it is live. The kernel changes the mask only
        // while the process has one thread, which is busy here, so the read does not race.
        address & unsafe { (*mm.as_raw()).__bindgen_anon_1.context.untag_mask }
    })
}

/// Strips the tag from an address of the current task, as `untagged_addr()` does.
#[cfg(not(CONFIG_ADDRESS_MASKING))]
pub(crate) fn untagged(address: u64) -> u64 {
    // On arm64, bit 55 marks the kernel's half, where the top byte is no tag.
    let tag_bits = if cfg!(CONFIG_ARM64) { 8 } else { 0 };
    address & ((address << tag_bits) as i64 >> tag_bits) as u64
}

/// The number of pages of RAM.
pub(crate) fn total_ram_pages() -> u64 {
    let mut info = bindings::sysinfo::default();
    // SAFETY: `info` is valid for writes.
    unsafe { bindings::si_meminfo(&mut info) };
    info.totalram as u64
}

/// The maker of the outermost user namespace that holds `cred`, apart from the initial one.
pub(super) fn namespace_owner(cred: &Credential) -> u32 {
    // SAFETY: The credential keeps its namespace alive, and each namespace its parent, which is
    // not null above level 0. Their levels, parents and owners never change.
    unsafe {
        let mut namespace = (*cred.as_ptr()).user_ns;
        while (*namespace).level > 1 {
            namespace = (*namespace).parent;
        }
        (*namespace).owner.val
    }
}

/// Whether the current task is being killed.
pub(crate) fn fatal_signal_pending() -> bool {
    if !current!().signal_pending() {
        return false;
    }
    // SAFETY: The current task is live, so the word is valid and aligned.
    let signals = unsafe { &raw mut (*Task::current_raw()).pending.signal.sig[0] };
    // SAFETY: As above. Others change the word under `siglock`, by plain aligned stores, which the
    // kernel's memory model lets an atomic load race with, as `__fatal_signal_pending()` does.
    let signals = unsafe { Atomic::<usize>::from_ptr(signals) };
    signals.load(Relaxed) & (1 << (bindings::SIGKILL - 1)) != 0
}
