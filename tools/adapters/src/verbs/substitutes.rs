// SPDX-License-Identifier: BSD-2-Clause

//! Registrations of ours, whose local keys are posted in the place of stale ones.

use std::ops::Range;

use ummunotify::Access;

use super::{
    pinning::{self, Request},
    sys::{DEREG_MR, REG_MR, Region, driver_of},
};
use crate::{
    ledger::{self, Kind, Stack, Use},
    process::memory::{overlap, pages_of},
};

/// A substitute is rounded out to this, so that it can serve the work around it too.
const BLOCK: usize = 128 << 10;

/// A key for the pages that the work's range has now.
pub(super) fn key_for(work: &Use) -> Option<u32> {
    let pages = pages_of(&work.range);
    let known = ledger::with(|ledger| ledger.find_substitute(work.id, &pages));
    drop_spent();
    if known.is_some() {
        return known;
    }
    let around = pages.start / BLOCK * BLOCK..pages.end.checked_next_multiple_of(BLOCK)?;
    let around = overlap(&around, &pages_of(&work.whole));
    let (region, key) = register(work, around).or_else(|| register(work, pages.clone()))?;
    ledger::with_new(|ledger| ledger.add_substitute(work.id, &pages, region));
    Some(key)
}

/// Returns the region's address and its local key.
fn register(work: &Use, pages: Range<usize>) -> Option<(usize, u32)> {
    let request = Request {
        domain: work.pin.domain as _,
        address_for_keys: pages.start as u64,
        range: pages.clone(),
        flags: u32::from(work.pin.is_writable) * Access::LOCAL_WRITE.bits(),
    };
    let kind = Kind::Foreign {
        is_renewable: false,
        may_linger: true,
    };
    // SAFETY: The work has a region of that domain, which so stays live. The kernel checks the
    // addresses, and libibverbs returns null or a new region.
    unsafe {
        let real = REG_MR.for_caller(request.driver())?;
        let region = pinning::exclusively(|| {
            pinning::begin(&request, Some((Stack::Verbs, kind))).run(&request, || {
                real(request.domain, pages.start, pages.len(), request.flags)
            })
        })?;
        Some((region.addr(), region.as_ref()?.lkey))
    }
}

pub(super) fn drop_spent() {
    while let Some(region) = ledger::with(|ledger| ledger.take_spent_substitute()) {
        let region = region as Region;
        // SAFETY: `register` made the region, and the ledger has just given it up.
        unsafe {
            if let Some(real) = DEREG_MR.for_caller(driver_of((*region).context)) {
                real(region);
            }
        }
    }
}
