// SPDX-License-Identifier: GPL-2.0

//! How much each user may hold.

use crate::{
    os::{
        error::{Result, ENOSPC},
        total_ram_pages, Arc, Word64, PAGE_SIZE,
    },
    protocol::words::Word,
};

/// An upper bound on what a watch costs, with its status word and the allocator's overhead.
const WATCH_COST: u64 = 160;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) watches: u64,
    pub(crate) files: u64,
    pub(crate) pages: u64,
}

impl Limits {
    /// Replaces each zero by its default.
    pub(super) fn or_defaults(self) -> Self {
        let or = |value, default| if value == 0 { default } else { value };
        let ram_pages = total_ram_pages();
        Self {
            watches: or(self.watches, ram_pages / 8 * PAGE_SIZE as u64 / WATCH_COST),
            files: or(self.files, 4096),
            pages: or(self.pages, ram_pages / 16),
        }
    }
}

/// How much of one resource a user has left.
pub(super) struct Quota(Word64);

impl Quota {
    /// Takes `amount` for what `allocate` makes. Fails with `ENOSPC` if too little is left.
    #[inline]
    pub(super) fn pay<T>(&self, amount: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut left = self.0.load();
        loop {
            let rest = left.checked_sub(amount as u64).ok_or(ENOSPC)?;
            match self.0.exchange_if(left, rest) {
                Ok(()) => return allocate().inspect_err(|_| self.give(amount)),
                Err(current) => left = current,
            }
        }
    }

    /// Only for what has been freed.
    pub(super) fn give(&self, amount: usize) {
        self.0.fetch_add(amount as u64);
    }
}

/// The quotas that the files of one user share.
pub(super) struct Quotas {
    pub(super) watches: Quota,
    pub(super) pages: Quota,
}

impl Quotas {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            watches: Quota(Word64::new(limits.watches)),
            pages: Quota(Word64::new(limits.pages)),
        }
    }
}

/// Pages taken from a user's quota, until this is dropped.
pub(super) struct PageCharge {
    quotas: Arc<Quotas>,
    pages: Word64,
}

impl PageCharge {
    pub(super) fn new(quotas: Arc<Quotas>) -> Self {
        Self {
            quotas,
            pages: Word64::new(0),
        }
    }

    /// Adds `pages` to the charge, unless they are over the quota or `allocate` fails.
    pub(super) fn pay<T>(&self, pages: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        let allocation = self.quotas.pages.pay(pages, allocate)?;
        self.pages.fetch_add(pages as u64);
        Ok(allocation)
    }

    pub(super) fn pages(&self) -> usize {
        self.pages.load() as usize
    }
}

impl Drop for PageCharge {
    fn drop(&mut self) {
        self.quotas.pages.give(self.pages());
    }
}
