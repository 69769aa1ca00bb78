// SPDX-License-Identifier: BSD-2-Clause

//! Our own cache, between a stack that has none and libibverbs.
//!
//! It gives several callers one of libibverbs' own regions. A key then outlives `ibv_dereg_mr`, so
//! this is only for stacks that would have cached anyway, and for libraries that the user names.

use std::{
    ptr::null_mut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{param::page_size, system::sysinfo};
use ummunotify::Access;

use super::{
    owners::{self, Known},
    pinning::{self, Request},
    sys::{
        DEREG_MR, IBV_FORK_ENABLED, IS_FORK_INITIALIZED, REG_MR_IOVA2, Region, driver_of,
        last_errno,
    },
};
use crate::{
    ledger::{self, Kind, Limits, MODES, Stack},
    loader::Library,
    policy::{
        protect,
        status::{self, Outcome},
    },
    process::{
        memory::{is_host_memory, pages_of},
        table::Row,
    },
    stacks::{Owner, libfabric::limits},
};

/// What the stack's own cache would keep at most, which for the others is no less than libfabric's.
pub(super) fn limits(owner: Owner) -> Limits {
    let is_libfabric = matches!(owner, Owner::Libfabric(_));
    let default_bytes = || {
        let info = sysinfo();
        // SAFETY: It only asks.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1);
        (info.totalram as usize * info.mem_unit as usize / cpus as usize / 2).max(page_size())
    };
    Limits {
        regions: match is_libfabric {
            true => limits::most_entries(),
            false => limits::DEFAULT_ENTRIES,
        },
        bytes: limits::most_bytes()
            .filter(|_| is_libfabric)
            .unwrap_or_else(default_bytes),
    }
}

/// Deregisters the regions that nobody uses, while they are dead or the domain is over `limits`.
/// Says whether there were any.
pub(super) fn trim(domain: usize, limits: Limits) -> bool {
    let mut has_trimmed = false;
    while let Some(region) = ledger::with(|ledger| ledger.take_surplus(domain, limits)) {
        let region = region as Region;
        // SAFETY: The cache made the region, and has just given it up. This fails only while a
        // memory window is bound, and none can be.
        unsafe {
            DEREG_MR
                .for_caller(driver_of((*region).context))
                .map(|real| real(region))
        };
        has_trimmed = true;
    }
    has_trimmed
}

/// On older kernels libibverbs can keep registered pages out of a fork child. That must not happen
/// to memory that only our cache still holds.
extern "C" fn before_fork() {
    for domain in owners::all() {
        trim(domain, Limits::default());
    }
}

/// Says why not, if the domain cannot be cached in.
fn prepare(known: &Known, driver: usize) -> Result<(), &'static str> {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    if known.has_cached.load(Relaxed) {
        return Ok(());
    }
    if Library::any_ahead_defines(DEREG_MR.name) {
        return Err("another library takes the calls of ibv_dereg_mr");
    }
    REG_MR_IOVA2
        .for_caller(driver)
        .ok_or("libibverbs is too old to be cached at")?;
    let ask = IS_FORK_INITIALIZED.for_caller(driver);
    // SAFETY: It takes no argument, and only asks.
    let hides_pages = ask.is_none_or(|ask| unsafe { ask() } == IBV_FORK_ENABLED);
    if hides_pages && !HAS_HANDLER.swap(true, Relaxed) {
        // SAFETY: The handler is ours, and this library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
    }
    known.has_cached.store(true, Relaxed);
    Ok(())
}

/// A region that serves the request, or null if the caller is to have one of its own.
///
/// # Safety
///
/// The request's domain is live.
pub(super) unsafe fn share(known: &Row<Known>, reason: &str, request: &Request) -> Region {
    let shareable = Access::all().difference(Access::WINDOW_BIND).bits() | MODES;
    let (domain, range, stack) = (known.key(), &request.range, known.owner.stack());
    let is_plain =
        request.flags & !shareable == 0 && request.address_for_keys == range.start as u64;
    // An on-demand region that starts at 0 stands for all memory.
    if !is_plain || range.is_empty() || range.start == 0 {
        return null_mut();
    }
    // Other callers read the address and the length back from their region.
    let may_be_wider = stack == Stack::Libfabric;
    let cached = ledger::with(|ledger| ledger.share(domain, range, request.flags, may_be_wider));
    let (region, outcome) = match cached {
        Some(region) => (region as Region, Outcome::Hit),
        // SAFETY: The caller vouches for the domain.
        None => (unsafe { add(known, request, may_be_wider) }, Outcome::Miss),
    };
    if !region.is_null() {
        status::count_beneath(stack, reason, outcome);
    }
    region
}

/// Counts a registration that has been made past the cache.
pub(super) fn count_passed(stack: Stack, reason: &str, is_the_hosts: bool) {
    status::count_beneath(stack, reason, Outcome::PassedThrough);
    // libfabric goes on caching such memory with monitors of its own.
    if !is_the_hosts && matches!(stack, Stack::Ucx | Stack::OpenMpi) {
        let why = "a GPU's memory cannot be cached at libibverbs";
        status::report_uncached(stack, format_args!("{reason}, and {why}"));
    }
}

/// # Safety
///
/// The request's domain is live.
unsafe fn add(known: &Row<Known>, request: &Request, may_be_wider: bool) -> Region {
    let stack = known.owner.stack();
    // SAFETY: The caller vouches for it.
    let (domain, driver) = (known.key(), unsafe { request.driver() });
    let prepared = match known.is_inherited() {
        true => Err("this process uses its parent's protection domain"),
        false => prepare(known, driver),
    };
    if let Err(reason) = prepared {
        status::report_uncached(stack, reason);
        return null_mut();
    }
    let pages = match may_be_wider {
        true => pages_of(&request.range),
        false => request.range.clone(),
    };
    let access = ledger::with_new(|ledger| {
        ledger
            .monitor()
            .map(drop)
            .map(|()| ledger.make_way(domain, &pages, request.flags, may_be_wider))
    });
    let (Some(real), true) = (
        REG_MR_IOVA2.for_caller(driver),
        is_host_memory(pages_of(&pages).start),
    ) else {
        return null_mut();
    };
    let flags = match access {
        Some(Ok(access)) => access,
        Some(Err(error)) => {
            protect::admit(stack, Err(error));
            return null_mut();
        }
        None => return null_mut(),
    };
    let Limits { regions, bytes } = known.limits;
    trim(
        domain,
        Limits {
            regions: regions - 1,
            bytes: bytes.saturating_sub(pages.len()),
        },
    );
    let whole = Request {
        domain: request.domain,
        range: pages.clone(),
        address_for_keys: pages.start as u64,
        flags,
    };
    loop {
        let pinning = pinning::begin(
            &whole,
            Some((
                stack,
                Kind::Shared {
                    domain,
                    access: flags,
                    users: 1,
                },
            )),
        );
        // SAFETY: The caller vouches for the domain, and the kernel checks the addresses.
        let region = unsafe {
            pinning.run(&whole, || {
                real(
                    whole.domain,
                    pages.start,
                    pages.len(),
                    pages.start as u64,
                    flags,
                )
            })
        };
        let is_short = region.is_null() && matches!(last_errno(), libc::ENOMEM | libc::EAGAIN);
        if !(is_short && trim(domain, Limits::default())) {
            return region;
        }
    }
}

/// Returns false unless the region is, or may be, one of the cache's.
pub(super) fn take_back(known: &Row<Known>, region: Region) -> bool {
    match ledger::with(|ledger| Some(ledger.unshare(region.addr()))) {
        Some(Some(true)) => _ = trim(known.key(), known.limits),
        Some(Some(false)) => return false,
        // We cannot tell who else uses a region of the parent's.
        Some(None) => return known.is_inherited(),
        // Nor can we while the ledger is interrupted.
        None => return ledger::exists() || known.is_inherited(),
    }
    true
}
