// SPDX-License-Identifier: BSD-2-Clause

//! Which stack each protection domain belongs to.

use std::{
    ffi::c_void,
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::beneath::Beneath;
use crate::{
    core::{
        adapter::{Adapter, Route},
        library::Library,
        table::Table,
    },
    stacks::ADAPTERS,
};

/// By the address of the `struct ibv_pd`.
static DOMAINS: Table<Domain> = Table::new();

pub(super) struct Domain {
    /// The address of its `struct ibv_context`.
    context: usize,
    owner: Library,
    pub(super) adapter: Option<&'static dyn Adapter>,
    /// For a domain that has no adapter.
    why_unprotected: String,
    pub(super) beneath: Beneath,
}

impl Domain {
    pub(super) fn route(&'static self) -> Route {
        self.adapter
            .map_or(Route::Unprotected(&self.why_unprotected), |adapter| {
                adapter.route(&self.owner)
            })
    }
}

/// Call this from `ibv_alloc_pd`, whose caller owns the domain.
///
/// # Safety
///
/// `domain` is a new protection domain. [`close`] or [`close_all_on`] is called before it is freed.
pub(super) unsafe fn add(domain: NonNull<c_void>, context: usize) {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    if !HAS_HANDLER.swap(true, Relaxed) {
        // SAFETY: The handler is ours, and a preloaded library stays loaded.
        unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
    }
    // A profiler that stands in for the function, as we do, is not the owner.
    let stands_in = |library: &Library| {
        library
            .find(c"ibv_alloc_pd")
            .is_some_and(|(_, home)| home == *library)
    };
    let Some(owner) = Library::callers().find(|library| !stands_in(library)) else {
        return;
    };
    let name = match owner.file_name() {
        [] => "the program".into(),
        name => String::from_utf8_lossy(name),
    };
    let known = Domain {
        context,
        adapter: ADAPTERS.into_iter().find(|adapter| adapter.owns(&owner)),
        why_unprotected: format!("{name} registers memory, and has no adapter"),
        owner,
        // SAFETY: The caller vouches that the domain lives until this is closed.
        beneath: unsafe { Beneath::new(domain) },
    };
    DOMAINS.insert(domain.addr().get(), Box::leak(Box::new(known)));
}

/// On older kernels libibverbs keeps registered pages out of a fork child. That must not happen to
/// memory that only our cache still holds.
extern "C" fn before_fork() {
    DOMAINS.values().for_each(|known| known.beneath.flush());
}

pub(super) fn get(domain: *mut c_void) -> Option<&'static Domain> {
    DOMAINS.get(domain.addr())
}

/// Runs `free`, which frees the domain unless it is in use, and returns 0 if it did.
pub(super) fn close(domain: *mut c_void, free: impl FnOnce() -> i32) -> i32 {
    let known = get(domain);
    if known.is_some_and(|known| known.beneath.has_loans()) {
        return libc::EBUSY;
    }
    // Beforehand, since another thread may be given the address as soon as it is free.
    DOMAINS.remove(domain.addr());
    known.inspect(|known| known.beneath.close());
    let result = free();
    if let Some(known) = known.filter(|_| result != 0) {
        DOMAINS.insert(domain.addr(), known);
    }
    result
}

/// A device can be closed with its domains and regions still there.
pub(super) fn close_all_on(context: usize) {
    for (domain, known) in DOMAINS
        .entries()
        .filter(|(_, known)| known.context == context)
    {
        DOMAINS.remove(domain);
        known.beneath.close();
    }
}
