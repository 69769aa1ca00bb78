// SPDX-License-Identifier: GPL-2.0

//! The pages of a file's ring.

use super::limits::PageCharge;
use crate::{
    os::{error::Result, interface::SharedPage, shared::Shared, Native, PAGE_SIZE},
    protocol::{
        event::Event,
        ring::{Consumer, Header, Record},
    },
};

pub(crate) const MAX_RING_SLOTS: u32 = 1 << 16;

pub(crate) struct RingPages {
    pub(super) header: Shared<Header<Native>>,
    pub(super) records: Shared<Record<Native>>,
    pub(super) consumer: Shared<Consumer<Native>>,
}

impl RingPages {
    /// The charge covers the kernel's private copy of the records too.
    pub(super) fn new(slots: usize, charge: &PageCharge) -> Result<Self> {
        let private_copy = (slots * size_of::<Event>()).div_ceil(PAGE_SIZE);
        charge.pay(Self::mapped_pages(slots) + 1 + private_copy, || {
            Ok(Self {
                header: Shared::new(1)?,
                records: Shared::new(slots)?,
                consumer: Shared::new(1)?,
            })
        })
    }

    /// The ring's mapping is a page for the header, and then the records.
    pub(crate) fn mapped_pages(slots: usize) -> usize {
        1 + Shared::<Record<Native>>::pages_for(slots)
    }

    pub(crate) fn slots(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn page(&self, index: usize) -> Option<SharedPage<'_>> {
        match index.checked_sub(1) {
            None => self.header.page(0),
            Some(index) => self.records.page(index),
        }
    }

    pub(crate) fn consumer_page(&self, index: usize) -> Option<SharedPage<'_>> {
        self.consumer.page(index)
    }
}
