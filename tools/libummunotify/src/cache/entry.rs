// SPDX-License-Identifier: BSD-2-Clause

//! A registration, and what the cache knows of it.

use std::{num::NonZeroU32, ops::Range, sync::atomic::AtomicU64};

use super::types::{Access, Backend};
use crate::{
    error::{Error, Result},
    monitor::{Verdict, Watch},
};

/// Whole pages, and rights to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) range: Range<usize>,
    pub(super) access: Access,
}

/// A registration, cached or not.
pub(super) struct Entry<R> {
    pub(super) range: Range<usize>,
    pub(super) access: Access,
    pub(super) registration: R,
    pub(super) watch: Option<Watch>,
    pub(super) last_used: AtomicU64,
    /// It counts against `max_bytes` until it is deregistered. One that does not is never cached,
    /// and has just the pages that its one handle asked for.
    pub(super) charged: bool,
    /// The fork child that made it, or `None` for the cache's own process.
    pub(super) child: Option<NonZeroU32>,
}

impl<R> Entry<R> {
    #[inline]
    pub(super) fn is_valid(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_valid)
    }

    pub(super) fn seal(&self, backend: &impl Backend) -> Result<()> {
        if !backend.pins_pages() {
            return Err(Error::Invalid(
                "the backend does not say that it pins pages",
            ));
        }
        let unwatched = Error::Invalid("the registration is not cached, and so has no watch");
        let watch = self.watch.as_ref().ok_or(unwatched)?;
        watch.seal(self.access.is_writable())
    }

    pub(super) fn check(&self, address: usize, length: usize) -> Verdict {
        let part = address..address.saturating_add(length);
        let watch = self.watch.as_ref().filter(|_| self.covers(&part));
        watch.map_or(Verdict::Unknown, |watch| watch.compare(part))
    }

    #[inline]
    pub(super) fn covers(&self, range: &Range<usize>) -> bool {
        self.range.start <= range.start && range.end <= self.range.end
    }
}
