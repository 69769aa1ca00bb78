// SPDX-License-Identifier: BSD-2-Clause

//! Tells a process of work that it posts with a stale key.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ummunotify::Error;
use ummunotify_job::notices::{Notice, Replaced};

use super::{audit, call_site};
use crate::{
    ledger::{Count, Stack, Use},
    process::{
        self,
        voice::{self, Reason},
    },
};

static STALE: Count = Count::new();
static RENEWED: Count = Count::new();
static WHY_UNWATCHED: Reason = Reason::new();

pub(crate) fn count_renewal() {
    RENEWED.add();
}

/// The work is about to be posted as it is.
pub(crate) fn judge(work: Use) {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    if process::is_audited() {
        audit::note_lookup(Stack::Verbs);
        return audit::count(Stack::Verbs, work.range, work.finding);
    }
    let Some(finding) = work.finding.filter(|it| it.is_certain) else {
        return;
    };
    STALE.add();
    if !HAS_TOLD.swap(true, Relaxed) {
        voice::fall_short(|| Notice::StaleKey {
            memory: Replaced::new(&work.range, finding.causes),
            site: call_site::find(),
        });
    }
}

/// Says, once, why a registration could not be watched.
pub(crate) fn admit(error: &Error) {
    if WHY_UNWATCHED.set(format_args!(
        "a library that has no adapter registers memory, which cannot be watched: {error}"
    )) {
        voice::fall_short(|| summarise().unwrap_or(Notice::Unneeded));
    }
}

/// For `--report`.
pub(crate) fn summarise() -> Option<Notice> {
    if let Some(reason) = WHY_UNWATCHED.get() {
        return Some(Notice::Unprotected {
            reason: reason.into(),
        });
    }
    let registrations = Stack::Verbs.counts().watches.get();
    (registrations > 0).then(|| Notice::Watched {
        registrations,
        stale: STALE.get(),
        renewed: RENEWED.get(),
    })
}
