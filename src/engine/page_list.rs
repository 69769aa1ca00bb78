// SPDX-License-Identifier: GPL-2.0

//! Which pages were behind a range at one time.
//!
//! The list is exact, and takes a word for each page. It is made and compared a piece at a time, so
//! a long one holds no lock for long, lets other tasks run, and stops for a fatal signal.

use super::limits::{PageCharge, Quotas};
use crate::{
    os::{
        error::{Result, EINTR, EINVAL, ENODATA, ESTALE},
        fatal_signal_pending, identify_pages,
        interface::{Lookup, PageId, Payer},
        map::{Loose, Map},
        yield_cpu, Arc, PAGE_SIZE,
    },
    protocol::event::Span,
};

const PAGE: u64 = PAGE_SIZE as u64;
const PIECE_PAGES: usize = 60;
type Piece = [PageId; PIECE_PAGES];
const PIECE_BYTES: u64 = Loose::<Piece>::SIZE as u64;
const _: () = assert!(PIECE_BYTES.is_power_of_two());

pub(super) struct PageList {
    /// By the address of each one's first page.
    pieces: Map<Piece>,
    span: Span,
    write: bool,
    /// Last, so that it is dropped after what it paid for.
    charge: PageCharge,
}

impl PageList {
    /// Lists the caller's pages, as a pin that may `write` would find them.
    pub(super) fn new(span: Span, write: bool, quotas: Arc<Quotas>) -> Result<Self> {
        let mut list = Self {
            pieces: Map::new(),
            span,
            write,
            charge: PageCharge::new(quotas),
        };
        // That allows for a range that is not aligned, and for the seal itself.
        let pieces = (span.end - span.start) / PAGE / PIECE_PAGES as u64 + 3;
        let pages = (pieces * PIECE_BYTES).div_ceil(PAGE);
        list.charge.pay_for_extras(pages as usize)?;
        for part in parts(span, span) {
            let mut piece = Loose::new(part.key, [PageId::default(); PIECE_PAGES], Payer::Cgroup)?;
            let ids = piece.value().get_mut(..part.count).ok_or(EINVAL)?;
            if identify(part.start, ids, write)? < part.count {
                return Err(ENODATA);
            }
            list.pieces.insert(piece).map_err(|_| EINVAL)?;
        }
        Ok(list)
    }

    pub(super) fn charged_pages(&self) -> usize {
        self.charge.pages()
    }

    /// Fails with `ESTALE` if another page is somewhere behind `span`, and with `ENODATA` if none
    /// is. After a success all are mapped, so that any later replacement is notified.
    pub(super) fn compare(&mut self, span: Span) -> Result {
        if !self.span.contains(span) {
            return Err(EINVAL);
        }
        let mut room = [PageId::default(); PIECE_PAGES];
        for part in parts(self.span, span) {
            let now = room.get_mut(..part.count).ok_or(EINVAL)?;
            let found = identify(part.start, now, self.write)?;
            let before = self.pieces.get(part.key).ok_or(EINVAL)?.iter();
            let before = before.skip(((part.start - part.key) / PAGE) as usize);
            if !before.take(found).eq(now.iter().take(found)) {
                return Err(ESTALE);
            }
            if found < part.count {
                return Err(ENODATA);
            }
        }
        Ok(())
    }
}

impl Drop for PageList {
    fn drop(&mut self) {
        while let Some(key) = self.pieces.first_key(0) {
            self.pieces.remove(key);
            yield_cpu();
        }
    }
}

/// Some pages of one piece.
struct Part {
    key: u64,
    start: u64,
    count: usize,
}

/// The pages that `wanted` touches, in the pieces of a list of `whole`, which contains it.
fn parts(whole: Span, wanted: Span) -> impl Iterator<Item = Part> {
    let (origin, width) = (whole.start / PAGE, PIECE_PAGES as u64);
    let (first, end) = (wanted.start / PAGE, wanted.end.div_ceil(PAGE));
    let keys = (first - (first - origin) % width..end).step_by(PIECE_PAGES);
    keys.map(move |key| Part {
        key: key * PAGE,
        start: key.max(first) * PAGE,
        count: (end.min(key + width) - key.max(first)) as usize,
    })
}

/// Returns how many pages it found. Those that are mapped need no lock.
fn identify(start: u64, ids: &mut [PageId], write: bool) -> Result<usize> {
    yield_cpu();
    let lookup = |may_fault| Lookup { write, may_fault };
    let mut found = identify_pages(start, ids, lookup(false));
    if let Some(rest) = ids.get_mut(found..).filter(|rest| !rest.is_empty()) {
        found += identify_pages(start + found as u64 * PAGE, rest, lookup(true));
    }
    match fatal_signal_pending() {
        true => Err(EINTR),
        false => Ok(found),
    }
}
