// SPDX-License-Identifier: GPL-2.0

//! An admin who leaves the limits alone, and reads nothing.

use std::cell::RefCell;

use super::{error::Result, interface::Resource};
use crate::protocol::event::{Cause, Span};

thread_local! {
    static LIMITS: RefCell<[u64; 3]> = const { RefCell::new([0; 3]) };
}

pub(crate) fn set_default_limit(resource: Resource, value: u64) {
    LIMITS.with_borrow_mut(|limits| limits[resource as usize] = value);
}

pub(crate) fn limit(resource: Resource) -> u64 {
    LIMITS.with_borrow(|limits| limits[resource as usize])
}

pub(crate) fn note_watch(_: u64, _: Span) {}
pub(crate) fn note_invalidation(_: u64, _: Span, _: Cause) {}
pub(crate) fn note_seal() {}
pub(crate) fn note_recheck(_: u64, _: Span, _: Result) {}
pub(crate) fn note_refusal(_: Resource) {}
