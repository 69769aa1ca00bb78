// SPDX-License-Identifier: BSD-2-Clause

//! The environment that puts the adapters into a job.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt, path::PathBuf};

use anyhow::{Context, Result, bail};
use ummunotify_job::settings::{OWN_MONITORS_OFF, Switch};

use crate::arguments::JobOptions;

const ADAPTERS: &str = "libummunotify_adapters.so";

pub fn settings(options: JobOptions) -> Vec<(&'static str, &'static str)> {
    let mut settings = OWN_MONITORS_OFF.to_vec();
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
