// SPDX-License-Identifier: GPL-2.0

//! The shared memory that `SETUP` gives a file: the ring's pages and the status table.

use kernel::{
    new_mutex,
    page::{BorrowedPage, PAGE_SIZE},
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex, SetOnce,
    },
};

use crate::{
    limits::Quotas,
    os::{shared::Shared, words::Word64},
    protocol::{
        event::Event,
        ring::{Consumer, Header, Memory, Record},
        status::FreeSlots,
    },
    watch::MAX_FILE_WATCHES,
};

pub(crate) const MAX_RING_SLOTS: u32 = 1 << 16;

const WORDS_PER_PAGE: usize = PAGE_SIZE / size_of::<Word64>();
pub(crate) const STATUS_PAGES: usize = MAX_FILE_WATCHES as usize / WORDS_PER_PAGE;

/// The status pages hang from a tree of two levels, which the notifier reads without a lock.
const PAGES_PER_BRANCH: usize = 128;
const BRANCHES: usize = STATUS_PAGES.div_ceil(PAGES_PER_BRANCH);
type Branch = KVec<SetOnce<Shared<Word64>>>;

/// Pages taken from a user's quota, until this is dropped.
struct PageCharge {
    quotas: Arc<Quotas>,
    pages: Atomic<usize>,
}

impl PageCharge {
    fn allocate<T>(&self, pages: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        self.quotas.pages.take(pages)?;
        let allocation = allocate().inspect_err(|_| self.quotas.pages.give(pages))?;
        self.pages.add(pages, Relaxed);
        Ok(allocation)
    }
}

impl Drop for PageCharge {
    fn drop(&mut self) {
        self.quotas.pages.give(self.pages.load(Relaxed));
    }
}

#[pin_data]
pub(crate) struct Tables {
    header: Shared<Header>,
    records: Shared<Record>,
    pub(crate) consumer: Shared<Consumer>,
    status: KVec<SetOnce<Branch>>,
    /// Also serialises the growth of `status`.
    #[pin]
    pub(crate) free_slots: Mutex<FreeSlots>,
    charge: PageCharge,
}

impl Tables {
    pub(crate) fn new(ring_slots: usize, quotas: Arc<Quotas>) -> Result<Arc<Self>> {
        let charge = PageCharge {
            quotas,
            pages: Atomic::new(0),
        };
        let private_copy = (ring_slots * size_of::<Event>()).div_ceil(PAGE_SIZE);
        let (header, records, consumer) = charge
            .allocate(Self::ring_pages(ring_slots) + 1 + private_copy, || {
                Ok((Shared::new(1)?, Shared::new(ring_slots)?, Shared::new(1)?))
            })?;
        let status = empty_cells(BRANCHES)?;
        let tables = pin_init!(Self {
            header,
            records,
            consumer,
            status,
            free_slots <- new_mutex!(FreeSlots::default(), "Tables::free_slots"),
            charge,
        });
        Arc::pin_init(tables, GFP_KERNEL_ACCOUNT)
    }

    /// The ring's mapping is a page for the header, and then the records.
    pub(crate) fn ring_pages(ring_slots: usize) -> usize {
        1 + Shared::<Record>::pages_for(ring_slots)
    }

    pub(crate) fn ring_slots(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn pages(&self) -> usize {
        self.charge.pages.load(Relaxed)
    }

    pub(crate) fn ring_page(&self, index: usize) -> Option<BorrowedPage<'_>> {
        match index.checked_sub(1) {
            None => self.header.page(0),
            Some(index) => self.records.page(index),
        }
    }

    pub(crate) fn status_page(&self, index: usize) -> Option<&Shared<Word64>> {
        let branch = self.status.get(index / PAGES_PER_BRANCH)?.as_ref()?;
        branch.get(index % PAGES_PER_BRANCH)?.as_ref()
    }

    pub(crate) fn status_word(&self, slot: u32) -> Option<&Word64> {
        let slot = slot as usize;
        self.status_page(slot / WORDS_PER_PAGE)?
            .get(slot % WORDS_PER_PAGE)
    }

    /// Takes a status slot, and grows the table if it must.
    pub(crate) fn take_slot(&self, free: &mut FreeSlots) -> Result<u32> {
        let slot = free.next();
        let word = match self.status_word(slot) {
            Some(word) => word,
            None => self.grow(slot as usize / WORDS_PER_PAGE)?.first(),
        };
        free.take(word);
        Ok(slot)
    }

    pub(crate) fn give_slot(&self, free: &mut FreeSlots, slot: u32) {
        if let Some(word) = self.status_word(slot) {
            free.give(slot, word);
        }
    }

    fn grow(&self, index: usize) -> Result<&Shared<Word64>> {
        let branch = self.status.get(index / PAGES_PER_BRANCH).ok_or(ENOSPC)?;
        let branch = get_or_fill(branch, || empty_cells(PAGES_PER_BRANCH))?;
        let page = branch.get(index % PAGES_PER_BRANCH).ok_or(ENOSPC)?;
        get_or_fill(page, || {
            self.charge.allocate(1, || Shared::new(WORDS_PER_PAGE))
        })
    }
}

impl Memory for Arc<Tables> {
    fn header(&self) -> &Header {
        self.header.first()
    }

    fn consumer(&self) -> &Consumer {
        self.consumer.first()
    }

    fn records(&self) -> &[Record] {
        &self.records
    }
}

fn empty_cells<T>(count: usize) -> Result<KVec<SetOnce<T>>> {
    let mut cells = KVec::with_capacity(count, GFP_KERNEL_ACCOUNT)?;
    for _ in 0..count {
        cells.push_within_capacity(SetOnce::new())?;
    }
    Ok(cells)
}

fn get_or_fill<T>(cell: &SetOnce<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if cell.as_ref().is_none() {
        cell.populate(make()?);
    }
    cell.as_ref().ok_or(ENOMEM)
}
