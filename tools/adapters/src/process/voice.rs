// SPDX-License-Identifier: BSD-2-Clause

//! How a rank speaks to its user.

use std::{
    ffi::c_int,
    fmt::{Display, Write},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arrayvec::ArrayString;
use ummunotify_job::{log, notices::Notice, settings::Switch};

use super::heap;

/// Writing to a file lets a thread be cancelled, which Rust's frames cannot survive.
fn uncancelled(write: impl FnOnce()) {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    }
    let mut old = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut old);
    write();
    pthread_setcancelstate(old, &mut 0);
}

/// Each of these makes its notice only if it can allocate.
pub(crate) fn say(notice: impl FnOnce() -> Notice) {
    if !heap::is_interrupted() {
        uncancelled(|| notice().say(Switch::Json.is_on()));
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

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

fn record(notice: Notice) {
    if let Some(log) = log::setting() {
        uncancelled(|| notice.record(&log));
    }
}

/// The rank has begun to use a stack. If it is to give totals, the log is told so once, and
/// `report` can then tell if it never does.
pub(crate) fn record_start() {
    if HAS_STARTED.load(Relaxed) || heap::is_interrupted() || HAS_STARTED.swap(true, Relaxed) {
        return;
    }
    if Switch::Report.is_on() || Switch::Audit.is_on() {
        record(Notice::Started);
    }
    // The command has seen only the variables that were set before it.
    for mistake in Switch::mistakes() {
        say(|| mistake);
    }
}

/// Call this after the totals.
pub(crate) fn record_finish() {
    if HAS_STARTED.load(Relaxed) {
        record(Notice::Finished);
    }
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
