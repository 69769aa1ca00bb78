// SPDX-License-Identifier: GPL-2.0

//! Facts about memory and the current task that C provides as macros and inline functions.

use kernel::{bindings, cred::Credential, mm::MmWithUser, prelude::*, task::Task};

#[cfg(not(any(CONFIG_X86_64, CONFIG_ARM64)))]
compile_error!("ummunotify knows the address tags of x86-64 and arm64 only");

/// Strips the tag from a user address, as `untagged_addr()` does.
pub(crate) fn untagged(mm: &MmWithUser, address: u64) -> u64 {
    #[cfg(CONFIG_ADDRESS_MASKING)]
    // SAFETY: `mm` is live. The mask changes only while the process has one thread, the caller.
    let mask = unsafe { (*mm.as_raw()).__bindgen_anon_1.context.untag_mask };
    #[cfg(not(CONFIG_ADDRESS_MASKING))]
    let (mask, _) = (u64::MAX >> if cfg!(CONFIG_ARM64) { 8 } else { 0 }, mm);
    address & mask
}

/// The number of pages of RAM.
pub(crate) fn total_ram_pages() -> u64 {
    let mut info = bindings::sysinfo::default();
    // SAFETY: `info` is valid for writes.
    unsafe { bindings::si_meminfo(&mut info) };
    info.totalram as u64
}

/// The user whose limits apply. Inside a user namespace that an ordinary user made, that is the
/// maker, so that subordinate uids do not multiply the limits.
pub(crate) fn responsible_user(cred: &Credential) -> u32 {
    // SAFETY: The credential keeps its namespace alive, and each namespace its parent. Their
    // levels, parents and owners never change.
    let maker = unsafe {
        let mut namespace = (*cred.as_ptr()).user_ns;
        while (*namespace).level > 1 {
            namespace = (*namespace).parent;
        }
        (*namespace).owner.val
    };
    match maker {
        0 => cred.euid().into_raw().val,
        _ => maker,
    }
}

/// Whether the current task is being killed.
pub(crate) fn fatal_signal_pending() -> bool {
    if !current!().signal_pending() {
        return false;
    }
    // SAFETY: The current task is live. Others set bits of this word under `siglock`, and like
    // the C function we take whichever value one aligned load gives.
    let signals =
        unsafe { (&raw const (*Task::current_raw()).pending.signal.sig[0]).read_volatile() };
    signals & (1 << (bindings::SIGKILL - 1)) != 0
}
