// SPDX-License-Identifier: BSD-2-Clause

//! What the kernel can say of addresses without their being touched.

use std::{io, ops::Range};

use rustix::param::page_size;

/// The pages asked about in one call.
const BATCH: usize = 512;

pub(crate) fn pages_of(range: &Range<usize>) -> Range<usize> {
    let mask = page_size() - 1;
    range.start & !mask..range.end.saturating_add(mask) & !mask
}

#[inline]
pub(crate) fn covers(whole: &Range<usize>, part: &Range<usize>) -> bool {
    whole.start <= part.start && part.end <= whole.end
}

pub(crate) fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The runs of a range that are in memory. It leaves out what lies near a hole.
pub(crate) fn resident_runs(range: &Range<usize>) -> Vec<Range<usize>> {
    let (pages, page) = (pages_of(range), page_size());
    let (mut runs, mut states) = (Vec::new(), [0; BATCH]);
    for mut start in pages.clone().step_by(BATCH * page) {
        let states = &mut states[..BATCH.min((pages.end - start) / page)];
        // SAFETY: The call writes a byte for each page.
        if unsafe { libc::mincore(start as _, states.len() * page, states.as_mut_ptr()) } != 0 {
            continue;
        }
        for run in states.chunk_by(|one, next| one & 1 == next & 1) {
            let end = start + run.len() * page;
            if run[0] & 1 != 0 {
                runs.push(overlap(&(start..end), range));
            }
            start = end;
        }
    }
    runs
}

/// A GPU's memory can be registered at addresses that the CPU cannot read, and freed with no word
/// to the monitor.
pub(crate) fn is_host_memory(address: usize) -> bool {
    // This call reads its set of signals before it refuses the unknown action.
    // SAFETY: The kernel checks the address, and changes nothing.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            -1,
            address,
            0usize,
            size_of::<u64>(),
        )
    };
    io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}
