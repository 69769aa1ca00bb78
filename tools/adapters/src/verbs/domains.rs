// SPDX-License-Identifier: BSD-2-Clause

//! Which stack each protection domain belongs to.

use std::{
    ffi::{c_int, c_void},
    ptr::NonNull,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{
    beneath::Beneath,
    sys::{LIBIBVERBS, Libibverbs},
};
use crate::{
    core::{
        adapter::{Adapter, Route},
        background,
        library::Library,
        table::Table,
    },
    stacks::ADAPTERS,
};

/// By the address of the `struct ibv_pd`. It changes only under [`background::alone`], since
/// another thread may be given an address as soon as it is free.
static DOMAINS: Table<Domain> = Table::new();

const UNKNOWN_DOMAIN: Route =
    Route::Unprotected("memory is registered in a protection domain that no adapter saw made");

pub(super) struct Domain {
    /// The address of its `struct ibv_context`.
    context: usize,
    verbs: &'static Libibverbs,
    owner: Library,
    pub(super) adapter: Option<&'static dyn Adapter>,
    /// For a domain that has no adapter.
    why_unprotected: String,
    pub(super) beneath: Beneath,
}

/// What becomes of a registration in a domain, which we may not know.
pub(super) fn route(domain: Option<&'static Domain>) -> Route {
    match domain.map(|domain| (domain, domain.adapter)) {
        Some((domain, Some(adapter))) => adapter.route(&domain.owner),
        Some((domain, None)) => Route::Unprotected(&domain.why_unprotected),
        None => UNKNOWN_DOMAIN,
    }
}

/// Profilers that stand in for `ibv_alloc_pd` ahead of us. The first call takes the loader's lock.
pub(super) fn stand_ins() -> &'static [Library] {
    static FOUND: OnceLock<Vec<Library>> = OnceLock::new();
    let stands_in = |library: &Library| {
        let found = library.find(c"ibv_alloc_pd");
        found.is_some_and(|(_, home)| home == *library)
    };
    FOUND.get().unwrap_or_else(|| {
        let found = Library::ahead_of_ours().filter(stands_in).collect();
        FOUND.get_or_init(|| found)
    })
}

/// Call this from `ibv_alloc_pd`, whose caller owns the domain.
///
/// # Safety
///
/// `domain` is a new protection domain of `verbs`. It is freed only through [`close`], or after
/// [`close_all_on`].
pub(super) unsafe fn add(domain: NonNull<c_void>, context: usize, verbs: &'static Libibverbs) {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    if !HAS_HANDLER.swap(true, Relaxed) {
        // SAFETY: The handler is ours, and a preloaded library stays loaded.
        unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
    }
    let callers = Library::callers().filter(|library| !stand_ins().contains(library));
    let callers: Vec<_> = callers.collect();
    let Some(owner) = callers.first().cloned() else {
        return;
    };
    // UCX's lower half only carries out what its caller asks.
    let user = callers
        .iter()
        .find(|it| !it.file_name().starts_with(b"libuct"));
    let name = match user.unwrap_or(&owner).file_name() {
        [] => "the program".into(),
        name => String::from_utf8_lossy(name),
    };
    let adapter = ADAPTERS.into_iter().find(|adapter| adapter.owns(&callers));
    adapter.inspect(|adapter| adapter.note_domain());
    let known = Box::leak(Box::new(Domain {
        context,
        verbs,
        adapter,
        why_unprotected: format!("{name} registers memory, and has no adapter"),
        owner,
        // SAFETY: The caller vouches that the domain lives until this is closed.
        beneath: unsafe { Beneath::new(domain, verbs) },
    }));
    background::alone(|| DOMAINS.insert(domain.addr().get(), known));
}

extern "C" fn before_fork() {
    DOMAINS
        .values()
        .for_each(|known| known.beneath.before_fork());
}

pub(crate) fn count_kept() {
    DOMAINS.values().for_each(|it| it.beneath.count_kept());
}

pub(super) fn get(domain: *mut c_void) -> Option<&'static Domain> {
    DOMAINS.get(domain.addr())
}

pub(super) fn all_on(context: usize) -> impl Iterator<Item = &'static Domain> {
    DOMAINS.values().filter(move |it| it.context == context)
}

/// The copy of libibverbs that opened the device.
pub(super) fn verbs_of(context: usize) -> Option<&'static Libibverbs> {
    let known = all_on(context).next().map(|known| known.verbs);
    known.or_else(|| LIBIBVERBS.of_caller())
}

/// # Safety
///
/// `domain` is a live protection domain.
pub(super) unsafe fn context_of(domain: *mut c_void) -> usize {
    // SAFETY: A `struct ibv_pd` starts with the address of its context.
    unsafe { *domain.cast() }
}

/// Runs `free`, which frees the domain unless it is in use, and returns 0 if it did.
pub(super) fn close(domain: *mut c_void, free: impl FnOnce() -> c_int) -> c_int {
    let known = get(domain);
    background::alone(|| {
        known.inspect(|known| known.beneath.flush());
        let result = free();
        if result == 0 {
            DOMAINS.remove(domain.addr());
            known.inspect(|known| known.beneath.close());
        }
        result
    })
}

/// A device can be closed with its domains and regions still there.
pub(super) fn close_all_on(context: usize) {
    background::alone(|| {
        for (domain, known) in DOMAINS.entries().filter(|(_, it)| it.context == context) {
            DOMAINS.remove(domain);
            known.beneath.flush();
            known.beneath.close();
        }
    });
}
