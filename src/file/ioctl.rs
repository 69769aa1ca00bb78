// SPDX-License-Identifier: GPL-2.0

//! The ioctls that take no array.

use super::{
    mapping::Area,
    range::{span_between, user_span, watch_request, WATCH_FLAGS},
};
use crate::{
    engine::{
        ring_pages::MAX_RING_SLOTS,
        watch::MAX_FILE_WATCHES,
        watcher::{Setup, Watcher},
    },
    os::{
        admin,
        error::{Result, EBADF, EEXIST, EINVAL, ENOENT},
        interface::Resource,
        protection_replaces_pages, user, PAGE_SIZE,
    },
    uapi,
};

const SETUP_FLAGS: u32 = uapi::UMMUNOTIFY_SETUP_PROTECTION | uapi::UMMUNOTIFY_SETUP_RETIRING;
const FEATURES: u32 = uapi::UMMUNOTIFY_FEATURE_RING
    | uapi::UMMUNOTIFY_FEATURE_WATCH
    | uapi::UMMUNOTIFY_FEATURE_RECHECK
    | uapi::UMMUNOTIFY_FEATURE_REWATCH
    | uapi::UMMUNOTIFY_FEATURE_COUNTS;

fn must_be_zero(bits: u32) -> Result {
    match bits {
        0 => Ok(()),
        _ => Err(EINVAL),
    }
}

pub(super) fn exchange_features(too_late: bool, argument: usize) -> Result {
    if too_late {
        return Err(EINVAL);
    }
    user::write(argument, 0u32)
}

/// The classic interface has one error for a cookie that is in use and for one that is not.
fn classic(result: Result) -> Result {
    result.map_err(|error| match error {
        EEXIST | ENOENT => EINVAL,
        other => other,
    })
}

pub(super) fn register_region(watcher: &Watcher, argument: usize) -> Result {
    // Clients leave `flags` and `reserved` uninitialised.
    let region: uapi::ummunotify_register_ioctl = user::read(argument)?;
    let length = region.end.checked_sub(region.start).ok_or(EINVAL)?;
    let span = user_span(region.start, length.max(1))?;
    classic(watcher.add_region(region.user_cookie, span))
}

pub(super) fn unregister_region(watcher: &Watcher, argument: usize) -> Result {
    classic(watcher.remove(&[user::read(argument)?], &mut 0))
}

pub(super) fn query(argument: usize) -> Result {
    let request: uapi::ummunotify_query = user::read_sized(argument)?;
    must_be_zero(request.flags)?;
    let mut features = FEATURES;
    if protection_replaces_pages() {
        features |= uapi::UMMUNOTIFY_FEATURE_PROTECTION_CLEARS;
    }
    let reply = uapi::ummunotify_query {
        features: features.into(),
        setup_flags: SETUP_FLAGS,
        watch_flags: WATCH_FLAGS,
        max_ring_slots: MAX_RING_SLOTS,
        max_file_watches: MAX_FILE_WATCHES,
        max_user_watches: admin::limit(Resource::Watches),
        max_user_files: admin::limit(Resource::Files),
        max_user_pages: admin::limit(Resource::Pages),
        ..request
    };
    user::write_sized(argument, reply)
}

pub(super) fn setup(watcher: &Watcher, read_write: bool, argument: usize) -> Result {
    if !read_write {
        return Err(EBADF);
    }
    let request: uapi::ummunotify_setup = user::read_sized(argument)?;
    if request.flags & !SETUP_FLAGS != 0
        || request.ring_slots > MAX_RING_SLOTS
        || request.ring_slots.count_ones() > 1
    {
        return Err(EINVAL);
    }
    let slots = request.ring_slots as usize;
    let reply = uapi::ummunotify_setup {
        ring_records: PAGE_SIZE as u32,
        ring_offset: Area::Ring.byte_offset(),
        ring_size: Area::Ring.bytes(slots),
        consumer_offset: Area::Consumer.byte_offset(),
        consumer_size: Area::Consumer.bytes(slots),
        status_offset: Area::Status.byte_offset(),
        status_size: Area::Status.bytes(slots),
        ..request
    };
    let setup = Setup {
        ring_slots: slots,
        wants_protection: request.flags & uapi::UMMUNOTIFY_SETUP_PROTECTION != 0,
        may_retire: request.flags & uapi::UMMUNOTIFY_SETUP_RETIRING != 0,
    };
    watcher.set_up(setup, || user::write_sized(argument, reply))
}

pub(super) fn rewatch(watcher: &Watcher, argument: usize) -> Result {
    let mut call: uapi::ummunotify_rewatch = user::read_sized(argument)?;
    must_be_zero(call.reserved)?;
    let request = watch_request(call.cookie, call.start, call.end, call.flags)?;
    (call.status_index, call.token) = watcher.renew(request)?;
    user::write_sized(argument, call)
}

pub(super) fn seal(watcher: &Watcher, argument: usize) -> Result {
    let call: uapi::ummunotify_seal = user::read_sized(argument)?;
    must_be_zero(call.flags & !uapi::UMMUNOTIFY_SEAL_WRITE)?;
    watcher.seal(call.cookie, call.flags != 0)
}

pub(super) fn recheck(watcher: &Watcher, argument: usize) -> Result {
    let mut call: uapi::ummunotify_recheck = user::read_sized(argument)?;
    must_be_zero(call.flags)?;
    call.token = watcher.recheck(call.cookie)?;
    user::write_sized(argument, call)
}

pub(super) fn compare(watcher: &Watcher, argument: usize) -> Result {
    let call: uapi::ummunotify_compare = user::read_sized(argument)?;
    must_be_zero(call.flags)?;
    watcher.compare(call.cookie, span_between(call.start, call.end)?)
}

pub(super) fn counts(argument: usize) -> Result {
    let uapi::ummunotify_counts { size, flags, .. } = user::read_sized(argument)?;
    must_be_zero(flags)?;
    let counts = admin::counts();
    user::write_sized(argument, uapi::ummunotify_counts { size, ..counts })
}
