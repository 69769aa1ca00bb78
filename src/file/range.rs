// SPDX-License-Identifier: GPL-2.0

//! The address ranges that callers name, and the watches that they ask for.

use crate::{
    engine::watch::Request,
    os::{
        error::{Result, EINVAL},
        untagged,
    },
    protocol::event::{Kind, Span},
    uapi,
};

pub(super) const WATCH_FLAGS: u32 = uapi::UMMUNOTIFY_WATCH_ONESHOT;

/// The span of `length` bytes at an address of the caller's, as the notifier will name it.
pub(super) fn user_span(start: u64, length: u64) -> Result<Span> {
    let start = untagged(start);
    let end = start.checked_add(length).ok_or(EINVAL)?;
    Ok(Span { start, end })
}

/// As [`user_span`], for the extended interface, which takes no empty range.
#[inline]
pub(super) fn span_between(start: u64, end: u64) -> Result<Span> {
    match start < end {
        true => user_span(start, end - start),
        false => Err(EINVAL),
    }
}

#[inline]
pub(super) fn watch_request(cookie: u64, start: u64, end: u64, flags: u32) -> Result<Request> {
    let kind = match flags {
        0 => Kind::Extended,
        uapi::UMMUNOTIFY_WATCH_ONESHOT => Kind::OneShot,
        _ => return Err(EINVAL),
    };
    let span = span_between(start, end)?;
    Ok(Request { cookie, span, kind })
}
