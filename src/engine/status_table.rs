// SPDX-License-Identifier: GPL-2.0

//! A file's status words. The table grows a page at a time, and is read without a lock.

use super::{limits::PageCharge, watch::MAX_FILE_WATCHES};
use crate::{
    os::{
        error::{Result, ENOMEM, ENOSPC},
        interface::SharedPage,
        lock_class,
        shared::Shared,
        Array, Mutex, SetOnce, Word64, PAGE_SIZE,
    },
    protocol::status::FreeSlots,
};

const WORDS_PER_PAGE: usize = PAGE_SIZE / size_of::<Word64>();
pub(crate) const STATUS_PAGES: usize = MAX_FILE_WATCHES as usize / WORDS_PER_PAGE;

/// The pages hang from a tree of two levels.
const PAGES_PER_BRANCH: usize = 128;
const BRANCHES: usize = STATUS_PAGES.div_ceil(PAGES_PER_BRANCH);
type Branch = Array<SetOnce<Shared<Word64>>>;

pub(crate) struct StatusTable {
    branches: Array<SetOnce<Branch>>,
    /// Also serialises growth.
    pub(super) free_slots: Mutex<FreeSlots>,
}

impl StatusTable {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            branches: Array::new(BRANCHES, SetOnce::new)?,
            free_slots: Mutex::new(FreeSlots::default(), lock_class!(c"free_slots"))?,
        })
    }

    pub(crate) fn page(&self, index: usize) -> Option<SharedPage<'_>> {
        self.words(index)?.page(0)
    }

    pub(super) fn word(&self, slot: u32) -> Option<&Word64> {
        let slot = slot as usize;
        self.words(slot / WORDS_PER_PAGE)?
            .get(slot % WORDS_PER_PAGE)
    }

    /// Takes a slot, and grows the table if it must.
    pub(super) fn take_slot(&self, free: &mut FreeSlots, charge: &PageCharge) -> Result<u32> {
        let slot = free.next();
        let word = match self.word(slot) {
            Some(word) => word,
            None => self.grow(slot as usize / WORDS_PER_PAGE, charge)?.first(),
        };
        free.take(word);
        Ok(slot)
    }

    pub(super) fn give_slot(&self, free: &mut FreeSlots, slot: u32) {
        if let Some(word) = self.word(slot) {
            free.give(slot, word);
        }
    }

    fn words(&self, page: usize) -> Option<&Shared<Word64>> {
        let branch = self.branches.get(page / PAGES_PER_BRANCH)?.as_ref()?;
        branch.get(page % PAGES_PER_BRANCH)?.as_ref()
    }

    fn grow(&self, page: usize, charge: &PageCharge) -> Result<&Shared<Word64>> {
        if page >= STATUS_PAGES {
            return Err(ENOSPC);
        }
        let branch = self.branches.get(page / PAGES_PER_BRANCH).ok_or(ENOSPC)?;
        let branch = get_or_fill(branch, || Array::new(PAGES_PER_BRANCH, SetOnce::new))?;
        let cell = branch.get(page % PAGES_PER_BRANCH).ok_or(ENOSPC)?;
        get_or_fill(cell, || charge.pay(1, || Shared::new(WORDS_PER_PAGE)))
    }
}

fn get_or_fill<T>(cell: &SetOnce<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if cell.as_ref().is_none() {
        cell.populate(make()?);
    }
    cell.as_ref().ok_or(ENOMEM)
}
