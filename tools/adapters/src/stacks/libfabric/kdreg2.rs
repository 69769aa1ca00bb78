// SPDX-License-Identifier: BSD-2-Clause

//! kdreg2 is another monitor in the kernel. Where libfabric can have it, it is left in charge.

use std::{
    env, fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::fs::{Dir, Mode, OFlags, readlinkat};
use ummunotify_job::settings::{KDREG2, LIBFABRIC_CATCH};

use crate::{ledger::Stack, loader::Library, policy::status};

const DEVICE: &str = "/dev/kdreg2";

static IS_DEFAULT: AtomicBool = AtomicBool::new(false);

/// Whether this libfabric is to be shown kdreg2 in the place of the safety catch.
pub(crate) fn becomes_default(library: &Library) -> bool {
    let is_built_in = || {
        let file = fs::read(library.path()).unwrap_or_default();
        file.windows(DEVICE.len()).any(|it| it == DEVICE.as_bytes())
    };
    let does = env::var_os(LIBFABRIC_CATCH.kept_in).is_none()
        && Path::new(DEVICE).exists()
        && is_built_in();
    IS_DEFAULT.fetch_or(does, Relaxed);
    does
}

pub(super) fn is_chosen() -> bool {
    IS_DEFAULT.load(Relaxed) || env::var(LIBFABRIC_CATCH.variable).is_ok_and(|it| it == KDREG2)
}

fn is_open() -> Option<bool> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::open(c"/proc/self/fd", flags, Mode::empty()).ok()?;
    Some(Dir::read_from(&folder).ok()?.flatten().any(|entry| {
        readlinkat(&folder, entry.file_name(), Vec::new())
            .is_ok_and(|target| target.to_bytes() == DEVICE.as_bytes())
    }))
}

/// libfabric has opened a domain whose cache we have left to kdreg2.
pub(super) fn confirm() {
    match is_open() {
        Some(true) => status::note_kdreg2(),
        _ => status::report_left_alone(Stack::Libfabric, "it has not opened kdreg2"),
    }
}
