// SPDX-License-Identifier: GPL-2.0

//! `mmap()`: where each area lies in the file, and with which rights it can be mapped.

use crate::{
    engine::{ring_pages::RingPages, status_table::STATUS_PAGES, watcher::Watcher},
    os::{
        error::{Result, EINVAL},
        interface::{MapRequest, MapRights, SharedPage},
        PAGE_SIZE,
    },
};

/// Areas lie this many pages apart. That is more than any needs, and fits a 32-bit `off_t`.
const STRIDE: usize = (64 << 20) / PAGE_SIZE;
const _: () = assert!(STATUS_PAGES <= STRIDE);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Area {
    Counter,
    Ring,
    Consumer,
    Status,
}

impl Area {
    /// The area that holds a page of the file, and the page's index in it.
    fn holding(offset: usize) -> Option<(Self, usize)> {
        let areas = [Self::Counter, Self::Ring, Self::Consumer, Self::Status];
        Some((*areas.get(offset / STRIDE)?, offset % STRIDE))
    }

    pub(super) fn byte_offset(self) -> u64 {
        (self as usize * STRIDE * PAGE_SIZE) as u64
    }

    pub(super) fn bytes(self, ring_slots: usize) -> u64 {
        let pages = match self {
            Self::Counter | Self::Consumer => 1,
            Self::Ring => RingPages::mapped_pages(ring_slots),
            Self::Status => STATUS_PAGES,
        };
        (pages * PAGE_SIZE) as u64
    }
}

pub(super) fn is_consumer_page(offset: usize) -> bool {
    Area::holding(offset) == Some((Area::Consumer, 0))
}

pub(super) fn rights(watcher: &Watcher, request: MapRequest) -> Result<MapRights> {
    let Some((area, 0)) = Area::holding(request.offset) else {
        return Err(EINVAL);
    };
    let ring_slots = match area {
        Area::Counter => 0,
        _ => watcher.tables()?.ring.slots(),
    };
    let writable = area == Area::Consumer;
    if request.bytes as u64 != area.bytes(ring_slots) || (writable && !request.shared) {
        return Err(EINVAL);
    }
    Ok(MapRights {
        writable,
        // Classic clients touch the counter after `fork`. The rest would mislead a child.
        inherited: area == Area::Counter,
    })
}

pub(super) fn page(watcher: &Watcher, offset: usize) -> Option<SharedPage<'_>> {
    let (area, index) = Area::holding(offset)?;
    let tables = watcher.tables().ok();
    match area {
        Area::Counter => watcher.counter_page(index),
        Area::Ring => tables?.ring.page(index),
        Area::Consumer => tables?.ring.consumer_page(index),
        Area::Status => tables?.status.page(index),
    }
}
