// SPDX-License-Identifier: GPL-2.0

//! The limits that an admin sets, and the counts and tracepoints that they read. See `admin.c`.

mod sys;

use super::{
    error::{Error, Result},
    interface::Resource,
};
use crate::{
    protocol::event::{Cause, Span},
    uapi::ummunotify_counts,
};

const _: () = assert!(Cause::COUNT == sys::UMN_CAUSES as usize);

fn numbered(resource: Resource) -> sys::umn_resource {
    match resource {
        Resource::Watches => sys::UMN_WATCHES,
        Resource::Files => sys::UMN_FILES,
        Resource::Pages => sys::UMN_PAGES,
    }
}

pub(crate) fn set_default_limit(resource: Resource, value: u64) {
    // SAFETY: The number is that of a resource.
    unsafe { sys::umn_set_default_limit(numbered(resource), value) };
}

/// How much each user may hold. It can change at any time.
#[inline]
pub(crate) fn limit(resource: Resource) -> u64 {
    // SAFETY: The number is that of a resource.
    unsafe { sys::umn_limit(numbered(resource)) }
}

#[inline]
pub(crate) fn note_watch(cookie: u64, span: Span) {
    // SAFETY: It has no requirement.
    unsafe { sys::umn_note_watch(cookie, span.start, span.end) };
}

#[inline]
pub(crate) fn note_invalidation(cookie: u64, hint: Span, cause: Cause) {
    // SAFETY: The index is below `Cause::COUNT`, which is checked above.
    unsafe { sys::umn_note_invalidation(cookie, hint.start, hint.end, cause.index() as u64) };
}

pub(crate) fn note_seal() {
    // SAFETY: It has no requirement.
    unsafe { sys::umn_note_seal() };
}

pub(crate) fn note_recheck(cookie: u64, doubted: Span, result: Result) {
    let error = result.map_or_else(Error::errno, |()| 0);
    // SAFETY: It has no requirement.
    unsafe { sys::umn_note_recheck(cookie, doubted.start, doubted.end, error) };
}

pub(crate) fn note_refusal(resource: Resource) {
    // SAFETY: The number is that of a resource.
    unsafe { sys::umn_note_refusal(numbered(resource)) };
}

/// All that has been noted since the module was loaded. May sleep.
pub(crate) fn counts() -> ummunotify_counts {
    // SAFETY: Each call below passes a count, or the first of a group plus an index inside that.
    let total = |count| unsafe { sys::umn_total(count) };
    let caused_by = |cause: Cause| total(sys::UMN_INVALIDATIONS + cause.index() as u32);
    let refused = |resource| total(sys::UMN_REFUSALS + numbered(resource));
    ummunotify_counts {
        size: 0,
        flags: 0,
        watches: total(sys::UMN_WATCHES_MADE),
        unmapped: caused_by(Cause::Unmapped),
        cleared: caused_by(Cause::Cleared),
        device: caused_by(Cause::Device),
        protection: caused_by(Cause::Protection),
        gone: caused_by(Cause::Gone),
        other: caused_by(Cause::Other),
        seals: total(sys::UMN_SEALS),
        kept: total(sys::UMN_KEPT),
        changed: total(sys::UMN_CHANGED),
        refused_watches: refused(Resource::Watches),
        refused_files: refused(Resource::Files),
        refused_pages: refused(Resource::Pages),
    }
}
