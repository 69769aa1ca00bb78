// SPDX-License-Identifier: GPL-2.0

//! How much each user may hold.

use crate::{
    os::{
        admin,
        error::{Result, ENOSPC},
        interface::Resource,
        total_ram_pages, Arc, Word64, PAGE_SIZE,
    },
    protocol::words::Word,
};

/// An upper bound on what a watch costs, with its status word and the allocator's overhead.
const WATCH_COST: u64 = 160;

pub(super) fn set_defaults() {
    let ram_pages = total_ram_pages();
    let watches = ram_pages / 8 * PAGE_SIZE as u64 / WATCH_COST;
    admin::set_default_limit(Resource::Watches, watches);
    admin::set_default_limit(Resource::Files, 4096);
    admin::set_default_limit(Resource::Pages, ram_pages / 16);
}

/// How much of one resource a user holds. That is over the limit if an admin has lowered it.
pub(super) struct Quota {
    held: Word64,
    resource: Resource,
}

impl Quota {
    fn new(resource: Resource) -> Self {
        let held = Word64::new(0);
        Self { held, resource }
    }

    /// Takes `amount` for what `allocate` makes. Fails with `ENOSPC` if too little is left.
    #[inline]
    pub(super) fn pay<T>(&self, amount: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        self.pay_within(admin::limit(self.resource), amount, allocate)
    }

    #[inline]
    fn pay_within<T>(
        &self,
        limit: u64,
        amount: usize,
        allocate: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut held = self.held.load();
        while let Some(more) = held
            .checked_add(amount as u64)
            .filter(|more| *more <= limit)
        {
            match self.held.exchange_if(held, more) {
                Ok(()) => return allocate().inspect_err(|_| self.give(amount)),
                Err(current) => held = current,
            }
        }
        admin::note_refusal(self.resource);
        Err(ENOSPC)
    }

    /// Only for what has been freed.
    pub(super) fn give(&self, amount: usize) {
        self.held.fetch_add((amount as u64).wrapping_neg());
    }
}

/// The quotas that the files of one user share.
pub(super) struct Quotas {
    pub(super) watches: Quota,
    pub(super) pages: Quota,
}

impl Quotas {
    pub(super) fn new() -> Self {
        Self {
            watches: Quota::new(Resource::Watches),
            pages: Quota::new(Resource::Pages),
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

    /// Adds `pages` for what a user can do without. That may not take the last quarter of the
    /// quota, which is left for rings and status words.
    pub(super) fn pay_for_extras(&self, pages: usize) -> Result {
        let limit = admin::limit(Resource::Pages);
        let quota = &self.quotas.pages;
        quota.pay_within(limit - limit / 4, pages, || Ok(()))?;
        self.pages.fetch_add(pages as u64);
        Ok(())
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
