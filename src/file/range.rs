// SPDX-License-Identifier: GPL-2.0

//! The address ranges that callers name.

use crate::{
    os::{
        error::{Result, EINVAL},
        untagged,
    },
    protocol::event::Span,
};

/// The span of `length` bytes at an address of the caller's, as the notifier will name it.
pub(super) fn user_span(start: u64, length: u64) -> Result<Span> {
    let start = untagged(start);
    let end = start.checked_add(length).ok_or(EINVAL)?;
    Ok(Span { start, end })
}
