// SPDX-License-Identifier: BSD-2-Clause

//! Which build of the module is loaded, and which is installed.

use std::{fmt, fs, path::Path, process::Command};

use crate::deadline;

const FOLDER: &str = "/sys/module/ummunotify";

#[derive(PartialEq)]
pub struct Build {
    pub version: String,
    /// The kernel's digest of the source, which tells two builds of one version apart.
    pub source: Option<String>,
}

pub fn is_loaded() -> bool {
    Path::new(FOLDER).exists()
}

/// The parameter `max_user_NAME`, as it is now.
pub fn user_limit(name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("{FOLDER}/parameters/max_user_{name}")).ok()?;
    text.trim().parse().ok()
}

impl Build {
    fn from_fields(field: impl Fn(&str) -> Option<String>) -> Self {
        let field = |name| field(name).map(|value| value.trim().to_owned());
        Self {
            version: field("version").unwrap_or_else(|| "unknown".into()),
            source: field("srcversion"),
        }
    }

    pub fn loaded() -> Option<Self> {
        let read = |name: &str| fs::read_to_string(Path::new(FOLDER).join(name)).ok();
        is_loaded().then(|| Self::from_fields(read))
    }

    /// The one that `modprobe` would load. A container usually cannot see it.
    pub fn installed() -> Option<Self> {
        // An ordinary user's `PATH` may lack it.
        let answer = ["modinfo", "/usr/sbin/modinfo", "/sbin/modinfo"]
            .into_iter()
            .find_map(|tool| {
                deadline::run(Command::new(tool).arg("ummunotify"), deadline::FOR_A_TOOL).ok()
            });
        let answer = answer.filter(|answer| answer.status.success())?.output;
        Some(Self::from_fields(|name| {
            let mut fields = answer.lines().filter_map(|line| line.split_once(':'));
            Some(fields.find(|(found, _)| *found == name)?.1.into())
        }))
    }
}

impl fmt::Display for Build {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.version)?;
        self.source
            .iter()
            .try_for_each(|source| write!(out, " (source {source:.8})"))
    }
}
