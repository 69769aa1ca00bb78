// SPDX-License-Identifier: BSD-2-Clause

//! How a rank speaks to its user.

use ummunotify_job::{notices::Notice, settings::Switch};

pub(crate) fn say(notice: &Notice) {
    notice.say(Switch::Json.is_on());
}

/// Says that this rank does not get what `ummunotify run` is for. Under `--strict`, ends it.
pub(crate) fn fall_short(notice: &Notice) {
    if !Switch::Strict.is_on() {
        return say(notice);
    }
    say(&Notice::Stopping(notice));
    // SAFETY: It only ends the process. Exit handlers could wait for locks that the caller holds.
    unsafe { libc::_exit(1) }
}
