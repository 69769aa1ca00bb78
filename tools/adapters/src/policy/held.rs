// SPDX-License-Identifier: BSD-2-Clause

//! Tells a job when the pages behind memory that it holds registered are replaced.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ummunotify_job::notices::{Notice, Replaced};

use crate::{
    ledger::{self, Finding, Ledger},
    process::{self, voice},
};

/// A rank that loses its windows at every step does not flood the job's output.
const MOST_NOTICES: u32 = 10;

/// Runs `work`, which may use or end holds, and then tells the job of what that found.
#[inline]
pub(crate) fn reviewing(work: impl FnOnce(&mut Ledger)) {
    let findings = ledger::with(|ledger| {
        work(ledger);
        ledger.take_findings()
    });
    if let Some(findings) = findings {
        tell(findings);
    }
}

#[cold]
pub(crate) fn tell(findings: Vec<Finding>) {
    static NOTICES: AtomicU32 = AtomicU32::new(0);
    for Finding { range, causes, .. } in findings {
        if NOTICES.load(Relaxed) >= MOST_NOTICES {
            return;
        }
        NOTICES.fetch_add(1, Relaxed);
        let notice = || Notice::InUse(Replaced::new(&range, causes));
        match process::is_audited() {
            true => voice::say(notice),
            false => voice::fall_short(notice),
        }
    }
}
