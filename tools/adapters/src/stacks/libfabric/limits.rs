// SPDX-License-Identifier: BSD-2-Clause

//! How much libfabric's cache may keep.

use std::env;

/// A limit of libfabric's cache, if the user has set one.
fn limit(variable: &str) -> Option<usize> {
    let limit = env::var(variable).ok()?.trim().parse().ok();
    limit.filter(|limit| *limit != 0)
}

pub(crate) const DEFAULT_ENTRIES: usize = 1024;

pub(crate) fn most_entries() -> usize {
    limit("FI_MR_CACHE_MAX_COUNT").unwrap_or(DEFAULT_ENTRIES)
}

pub(crate) fn most_bytes() -> Option<usize> {
    limit("FI_MR_CACHE_MAX_SIZE")
}
