// SPDX-License-Identifier: BSD-2-Clause

//! The environment that puts the adapters into a job.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt, path::PathBuf};

use anyhow::{Context, Result, bail};
use ummunotify_job::settings::{LIBFABRIC_MONITOR, OWN_MONITORS_OFF, Switch};

use crate::arguments::{Fallback, JobOptions};

const ADAPTERS: &str = "libummunotify_adapters.so";

/// The settings that turn the stacks' own monitors off, if the options ask for that.
pub fn monitors_off(options: JobOptions) -> impl Iterator<Item = (&'static str, &'static str)> {
    // A user may choose kdreg2, which is in the kernel too, and serves providers that ours cannot.
    let has_kdreg2 = env::var_os(LIBFABRIC_MONITOR).is_some_and(|monitor| monitor == "kdreg2");
    OWN_MONITORS_OFF.into_iter().filter(move |(name, _)| {
        options.fallback == Fallback::Uncached && !(has_kdreg2 && name.starts_with("FI_"))
    })
}

pub fn settings(options: JobOptions) -> Vec<(&'static str, &'static str)> {
    let mut settings: Vec<_> = monitors_off(options).collect();
    settings.extend((options.fallback == Fallback::Hooks).then_some(Switch::Hooks.setting()));
    settings.extend(options.strict.then_some(Switch::Strict.setting()));
    settings.extend(options.report.then_some(Switch::Report.setting()));
    settings
}

/// The path of the adapters, in a form that `LD_PRELOAD` can hold.
pub fn find_adapters() -> Result<String> {
    let candidates: Vec<PathBuf> = match env::var_os("UMMUNOTIFY_ADAPTERS") {
        Some(path) => vec![path.into()],
        None => {
            let program = env::current_exe().context("cannot find this program's own path")?;
            let beside = program.with_file_name("");
            let installed = [
                "/usr/local/lib/ummunotify".into(),
                "/usr/lib/ummunotify".into(),
            ];
            let folders = [beside.join("../lib/ummunotify"), beside]
                .into_iter()
                .chain(installed);
            folders.map(|folder| folder.join(ADAPTERS)).collect()
        }
    };
    let Some(path) = candidates.iter().find(|path| path.is_file()) else {
        bail!(
            "cannot find {}; install the adapters (`make install`, or the package ummunotify), or \
             set UMMUNOTIFY_ADAPTERS to their path",
            candidates[0].display()
        );
    };
    let path = path.canonicalize()?;
    let text = path.to_str().filter(|text| !text.contains([' ', ':', '$']));
    let why =
        || format!("LD_PRELOAD cannot hold the path {path:?}; move the file to a plainer one");
    text.map(str::to_owned).with_context(why)
}

/// The user's own libraries stay first: sanitizers insist on that, and allocators expect it.
pub fn preload(adapters: &str) -> OsString {
    let mut list = env::var_os("LD_PRELOAD").unwrap_or_default();
    if !list
        .as_bytes()
        .split(|byte| b" :".contains(byte))
        .any(|entry| entry == adapters.as_bytes())
    {
        list.push(if list.is_empty() { "" } else { ":" });
        list.push(adapters);
    }
    list
}
