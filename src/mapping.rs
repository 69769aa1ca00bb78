// SPDX-License-Identifier: GPL-2.0

//! `mmap()`: where each area lies in the file, and with which rights it can be mapped.

use kernel::{
    mm::virt::{flags, VmaNew},
    page::{BorrowedPage, PAGE_SIZE},
    prelude::*,
};

use crate::{
    file::OpenFile,
    os::vma::Pager,
    tables::{Tables, STATUS_PAGES},
};

/// Areas lie this many pages apart. That is more than any needs, and fits a 32-bit `off_t`.
const STRIDE: usize = (64 << 20) / PAGE_SIZE;
static_assert!(STATUS_PAGES <= STRIDE);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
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

    pub(crate) fn byte_offset(self) -> u64 {
        (self as usize * STRIDE * PAGE_SIZE) as u64
    }

    pub(crate) fn bytes(self, ring_slots: usize) -> u64 {
        let pages = match self {
            Self::Counter | Self::Consumer => 1,
            Self::Ring => Tables::ring_pages(ring_slots),
            Self::Status => STATUS_PAGES,
        };
        (pages * PAGE_SIZE) as u64
    }
}

fn is_consumer_page(offset: usize) -> bool {
    Area::holding(offset) == Some((Area::Consumer, 0))
}

impl Pager for OpenFile {
    fn mmap(&self, vma: &VmaNew, offset: usize) -> Result {
        if !self.monitor.is_attached_to(vma.mm()) {
            return Err(EPERM);
        }
        let Some((area, 0)) = Area::holding(offset) else {
            return Err(EINVAL);
        };
        let ring_slots = match area {
            Area::Counter => 0,
            _ => self.tables.as_ref().ok_or(ENXIO)?.ring_slots(),
        };
        if (vma.end() - vma.start()) as u64 != area.bytes(ring_slots) {
            return Err(EINVAL);
        }
        if area != Area::Consumer {
            vma.try_clear_maywrite().map_err(|_| EACCES)?;
        } else if vma.flags() & flags::SHARED == 0 {
            return Err(EINVAL);
        }
        // Classic clients touch the counter after `fork`. The rest would mislead a child.
        if area != Area::Counter {
            vma.set_dontcopy();
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        Ok(())
    }

    fn mapped(&self, offset: usize) {
        if is_consumer_page(offset) {
            self.monitor.queue.lock().consumer_mapped();
        }
    }

    fn unmapped(&self, offset: usize) {
        if is_consumer_page(offset) {
            let mut queue = self.monitor.queue.lock();
            queue.consumer_unmapped();
            if queue.is_readable() {
                self.monitor.wake(queue);
            }
        }
    }

    fn page(&self, offset: usize) -> Option<BorrowedPage<'_>> {
        let (area, index) = Area::holding(offset)?;
        let tables = self.tables.as_ref();
        match area {
            Area::Counter => self.monitor.counter_page.page(index),
            Area::Ring => tables?.ring_page(index),
            Area::Consumer => tables?.consumer.page(index),
            Area::Status => tables?.status_page(index)?.page(0),
        }
    }
}
