// SPDX-License-Identifier: BSD-2-Clause

//! What the kernel can say of addresses without their being touched.

use std::{fs, ops::Range};

/// The pages asked about in one call.
const BATCH: usize = 512;

pub(crate) fn page_size() -> usize {
    // SAFETY: It only reads a value that the kernel gave the process.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

pub(crate) fn pages_of(range: &Range<usize>) -> Range<usize> {
    let mask = page_size() - 1;
    range.start & !mask..range.end.saturating_add(mask) & !mask
}

/// Fails if some page is not mapped.
fn residence(start: usize, states: &mut [u8]) -> bool {
    // SAFETY: The call writes a byte for each page.
    unsafe { libc::mincore(start as _, states.len() * page_size(), states.as_mut_ptr()) == 0 }
}

pub(crate) fn is_mapped(address: usize) -> bool {
    residence(pages_of(&(address..address)).start, &mut [0])
}

/// The runs of a range's pages that are in memory. It leaves out what lies near a hole.
pub(crate) fn resident_runs(range: &Range<usize>) -> Vec<Range<usize>> {
    let (pages, page) = (pages_of(range), page_size());
    let (mut runs, mut states) = (Vec::new(), [0; BATCH]);
    for mut start in pages.clone().step_by(BATCH * page) {
        let states = &mut states[..BATCH.min((pages.end - start) / page)];
        if residence(start, states) {
            for run in states.chunk_by(|one, next| one & 1 == next & 1) {
                let end = start + run.len() * page;
                runs.extend((run[0] & 1 != 0).then_some(start..end));
                start = end;
            }
        }
    }
    runs
}

/// Whether an address is in private memory of no file, which only the process itself can discard.
pub(crate) fn is_anonymous(address: usize) -> bool {
    let holds_it = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
        let is_private = fields.next()?.ends_with('p');
        (start?..end?)
            .contains(&address)
            .then(|| is_private && fields.nth(2) == Some("0"))
    };
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().find_map(holds_it) == Some(true)
}
