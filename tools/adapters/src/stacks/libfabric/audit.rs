// SPDX-License-Identifier: BSD-2-Clause

//! The audit of libfabric's cache. A lookup that does not pin is a hit.

use std::{cell::Cell, ops::Range};

use ummunotify_job::stacks::LIBFABRIC;

use crate::core::{
    adapter::Pinned,
    audit::{Audit, Key},
};

pub(super) static AUDIT: Audit = Audit::new(&LIBFABRIC);

thread_local! {
    /// The lookup in progress is known not to be a hit, or has been judged by an inner layer.
    static SETTLED: Cell<bool> = const { Cell::new(false) };
}

/// A remote key is unique only on one device.
fn key(pinned: &Pinned) -> Key {
    (pinned.remote_key.into(), pinned.range.start)
}

pub(super) fn pin(pin: &mut dyn FnMut() -> Option<Pinned>) {
    SETTLED.set(true);
    pin().inspect(|pinned| AUDIT.expect_pin(key(pinned)));
}

pub(super) fn before_unpin(pinned: &Pinned) {
    AUDIT.remove(key(pinned));
}

/// Runs one `fi_mr_reg`, which returns the key that it found and the range that it was asked for.
pub(super) fn lookup(call: impl FnOnce() -> Option<(u64, Range<usize>)>) {
    AUDIT.note_lookup();
    SETTLED.set(false);
    let found = call();
    if let (Some((key, range)), false) = (found, SETTLED.replace(true)) {
        AUDIT.judge((key, 0)..=(key, range.start), range);
    }
}
