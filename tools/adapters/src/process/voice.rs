// SPDX-License-Identifier: BSD-2-Clause

//! How a rank speaks to its user.

use std::{
    fmt::{Display, Write},
    sync::OnceLock,
};

use arrayvec::ArrayString;
use ummunotify_job::{notices::Notice, settings::Switch};

use super::heap;

/// Each of these makes its notice only if it can allocate.
pub(crate) fn say(notice: impl FnOnce() -> Notice) {
    if !heap::is_interrupted() {
        notice().say(Switch::Json.is_on());
    }
}

/// Says that this rank does not get what `ummunotify run` is for. Under `--strict`, ends it.
pub(crate) fn fall_short(notice: impl FnOnce() -> Notice) {
    if heap::is_interrupted() || !Switch::Strict.is_on() {
        return say(notice);
    }
    say(|| notice().stopping());
    // SAFETY: It only ends the process. Exit handlers could wait for locks that the caller holds.
    unsafe { libc::_exit(1) }
}

/// The first reason that was given for something. It is kept off the heap, which it would outlive.
pub(crate) struct Reason(OnceLock<ArrayString<320>>);

impl Reason {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Returns whether this is the first.
    pub(crate) fn set(&self, reason: impl Display) -> bool {
        if self.get().is_some() {
            return false;
        }
        let mut text = ArrayString::new();
        // What does not fit is left out.
        let _ = write!(text, "{reason}");
        self.0.set(text).is_ok()
    }

    pub(crate) fn get(&self) -> Option<&str> {
        self.0.get().map(ArrayString::as_str)
    }
}
