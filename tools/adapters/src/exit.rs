// SPDX-License-Identifier: BSD-2-Clause

//! What a rank says as it ends.

use std::{
    ffi::{c_int, c_void},
    ptr::null_mut,
};

use ummunotify_job::{notices::Notice, settings::Switch};

use crate::{
    ledger::{self, Stack},
    loader,
    policy::{audit, held, keys, status},
    process::{
        self, heap,
        voice::{self, Reason},
    },
    stacks::libfabric,
    verbs::bypass,
};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// `--strict` ends the process at once, with whatever output it has not written.
fn flush_output() {
    if Switch::Strict.is_on() {
        // SAFETY: Null stands for every stream.
        unsafe { libc::fflush(null_mut()) };
    }
}

/// This waits until every library has had its destructors run.
fn admit_last_of_all(reason: &str) {
    static REASON: Reason = Reason::new();
    extern "C" fn admit(_: c_int, _: *mut c_void) {
        flush_output();
        voice::fall_short(|| Notice::Unprotected {
            reason: REASON.get().unwrap_or_default().into(),
        });
    }
    REASON.set(reason);
    // SAFETY: The handler is ours, and this library is never unloaded.
    unsafe { on_exit(admit, null_mut()) };
}

fn review_held_memory() {
    let findings = ledger::with(|ledger| {
        ledger.review_all_holds();
        ledger.take_findings()
    });
    if let Some(findings) = findings {
        flush_output();
        held::tell(findings);
    }
}

/// This is a destructor.
#[unsafe(no_mangle)]
unsafe extern "C" fn ummunotify_at_exit() {
    ledger::note_exit();
    if process::is_a_users_child() || heap::is_interrupted() {
        return;
    }
    if ledger::exists() {
        review_held_memory();
    }
    libfabric::import::withdraw_at_exit();
    // SAFETY: The loader is running the destructors.
    let may_be_bypassed = unsafe { loader::is_any_named("libibverbs") } && !process::is_audited();
    let bypass = may_be_bypassed.then(bypass::find).flatten();
    if let Some(reason) = &bypass {
        admit_last_of_all(reason);
    }
    let mut notices = match process::is_audited() {
        true => audit::summarise(),
        false if Switch::Report.is_on() => summarise(),
        false => return,
    };
    if notices.is_empty() && bypass.is_none() && !audit::has_failed() {
        notices.extend(explain_silence());
    }
    for notice in notices {
        voice::say(|| notice);
    }
    voice::record_finish();
}

fn summarise() -> Vec<Notice> {
    let of_stack = |stack| {
        let is_trusted = match stack {
            Stack::Libfabric => libfabric::is_trusted(),
            Stack::Verbs => false,
            _ => true,
        };
        status::summarise(stack, is_trusted)
    };
    Stack::ALL
        .into_iter()
        .flat_map(of_stack)
        .chain(keys::summarise())
        .collect()
}

/// Silence would pass for a clean bill of health.
fn explain_silence() -> Option<Notice> {
    if !process::is_audited() {
        return process::is_running_mpi().then_some(Notice::Unneeded);
    }
    let reason = "no memory was pinned for a cache that an adapter can see".into();
    (audit::has_met_a_pin() || process::is_running_mpi()).then_some(Notice::Unaudited { reason })
}
