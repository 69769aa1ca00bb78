// SPDX-License-Identifier: BSD-2-Clause

//! Tries a release that we do not know, on each domain that it opens until it passes.

use std::{cell::Cell, ptr::null_mut, sync::atomic::Ordering::Relaxed};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use super::{
    instance::{self, Instance},
    sys::fid_domain,
};
use crate::ledger;

pub(crate) const FI_SEND: u64 = 1 << 11;

/// A whole number of pages, of any size.
const SIZE: usize = 64 << 10;

/// What libfabric has asked of the monitor during a self-test.
#[derive(Clone, Copy, Default)]
pub(super) struct Trial {
    pub(super) instance: Option<&'static Instance>,
    pub(super) subscriptions: u32,
    pub(super) checks: u32,
}

thread_local! {
    static TRIAL: Cell<Option<Trial>> = const { Cell::new(None) };
}

pub(super) fn is_running() -> bool {
    TRIAL.get().is_some()
}

pub(super) fn note(change: impl FnOnce(&mut Trial)) {
    if let Some(mut trial) = TRIAL.get() {
        change(&mut trial);
        TRIAL.set(Some(trial));
    }
}

/// Uses a buffer twice, replaces its pages, and uses it again. The second use must hit, after a
/// check with the monitor, and the third must miss.
///
/// # Safety
///
/// The domain is open, and no other thread has it yet.
pub(super) unsafe fn run(domain: *mut fid_domain) {
    let (rights, flags) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | MapFlags::POPULATE,
    );
    // SAFETY: The kernel picks addresses that nothing else uses.
    let Ok(buffer) = (unsafe { mmap_anonymous(null_mut(), SIZE, rights, flags) }) else {
        return;
    };
    let use_buffer = || {
        let mut region = null_mut();
        // SAFETY: This is what the inline `fi_mr_reg` and `fi_close` do, on the caller's domain.
        unsafe {
            let register = (*(*domain).mr).reg?;
            if register(
                domain.cast(),
                buffer,
                SIZE,
                FI_SEND,
                0,
                0,
                0,
                &mut region,
                null_mut(),
            ) != 0
            {
                return None;
            }
            (*(*region).fid.ops).close?(region.cast());
        }
        TRIAL.get().map(|trial| (trial.subscriptions, trial.checks))
    };
    ledger::listen();
    TRIAL.set(Some(Trial::default()));
    use_buffer();
    let hits = use_buffer() == Some((1, 1));
    // SAFETY: The buffer is ours, and nothing reads it.
    let _ = unsafe { madvise(buffer, SIZE, Advice::LinuxDontNeed) };
    let misses = matches!(use_buffer(), Some((2, _)));
    if let Some(instance) = TRIAL
        .take()
        .and_then(|trial| trial.instance)
        .filter(|_| hits && misses)
    {
        instance.is_trusted.store(true, Relaxed);
    }
    ledger::stop_listening();
    // A release that has failed would go on serving the entry.
    instance::evict(buffer.addr(), SIZE);
    // SAFETY: The buffer is ours, and is not used again.
    let _ = unsafe { munmap(buffer, SIZE) };
}
