// SPDX-License-Identifier: GPL-2.0

//! The file's lines in `/proc/PID/fdinfo`.

use core::ffi::CStr;

use crate::{engine::watcher::Statistics, protocol::event::Cause};

pub(super) fn describe(file: &Statistics, mut line: impl FnMut(&CStr, u64)) {
    let caused_by = |cause| file.tally.caused_by(cause);
    line(c"ummunotify-watches", file.watches);
    line(c"ummunotify-pending", file.pending);
    line(c"ummunotify-backlog", file.backlog);
    line(c"ummunotify-ring-slots", file.ring_slots);
    line(c"ummunotify-counter", file.counter);
    // These count invalidations, under the names that they were released with.
    line(c"ummunotify-hits-unmapped", caused_by(Cause::Unmapped));
    line(c"ummunotify-hits-cleared", caused_by(Cause::Cleared));
    line(c"ummunotify-hits-device", caused_by(Cause::Device));
    line(c"ummunotify-hits-protection", caused_by(Cause::Protection));
    line(c"ummunotify-hits-gone", caused_by(Cause::Gone));
    line(c"ummunotify-hits-other", caused_by(Cause::Other));
    line(c"ummunotify-merges", file.tally.merges);
    line(c"ummunotify-visits", file.tally.visits);
    line(c"ummunotify-seals", file.seals);
    line(c"ummunotify-steps", file.steps);
    line(c"ummunotify-memory", file.bytes);
    line(c"ummunotify-dead", file.dead.into());
}
