// SPDX-License-Identifier: GPL-2.0

//! The shared memory that `SETUP` gives a file.

use super::{
    limits::{PageCharge, Quotas},
    ring_pages::RingPages,
    status_table::StatusTable,
};
use crate::{
    os::{error::Result, interface::Payer, Arc, Native},
    protocol::ring::{Consumer, Header, Memory, Record},
};

pub(crate) struct Tables {
    pub(crate) ring: RingPages,
    pub(crate) status: StatusTable,
    /// Last, so that it is dropped after what it paid for.
    pub(super) charge: PageCharge,
}

impl Tables {
    pub(super) fn new(ring_slots: usize, quotas: Arc<Quotas>) -> Result<Arc<Self>> {
        let charge = PageCharge::new(quotas);
        let tables = Self {
            ring: RingPages::new(ring_slots, &charge)?,
            status: StatusTable::new()?,
            charge,
        };
        Arc::new(tables, Payer::Cgroup)
    }
}

impl Memory for Arc<Tables> {
    type Atomics = Native;

    fn header(&self) -> &Header<Native> {
        self.ring.header.first()
    }

    fn consumer(&self) -> &Consumer<Native> {
        self.ring.consumer.first()
    }

    fn records(&self) -> &[Record<Native>] {
        &self.ring.records
    }
}
