// SPDX-License-Identifier: BSD-2-Clause

//! The environment variables through which the command speaks to the adapters and the stacks.

use std::{env, ffi::OsStr, path::Path};

/// The variable that chooses libfabric's own monitor.
pub const LIBFABRIC_MONITOR: &str = "FI_MR_CACHE_MONITOR";

/// Whether libfabric's own monitor is kdreg2, given the value of [`LIBFABRIC_MONITOR`]. It is the
/// default where the node has it. It is in the kernel too, and serves providers that ours cannot.
pub fn libfabric_has_kdreg2(chosen: Option<&str>) -> bool {
    chosen.map_or_else(
        || Path::new("/dev/kdreg2").exists(),
        |name| name == "kdreg2",
    )
}

/// These turn off each stack's own monitor. An adapter turns caching back on, so a stack that
/// honours its setting and that no adapter reaches runs uncached, and not stale.
pub const OWN_MONITORS_OFF: [(&str, &str); 4] = [
    (LIBFABRIC_MONITOR, "disabled"),
    // This part of libfabric's opx provider cannot work without a monitor.
    ("FI_OPX_TID_DISABLE", "1"),
    ("UCX_MEM_MMAP_HOOK_MODE", "none"),
    ("OMPI_MCA_memory", "^patcher"),
];

/// `--log`, as [`Log::parse`](crate::log::Log::parse) takes it.
pub const LOG: &str = "UMMUNOTIFY_LOG";

/// An option of the command that reaches each rank as a variable.
#[derive(Clone, Copy, Debug)]
pub enum Switch {
    /// `--strict`.
    Strict,
    /// `--report`.
    Report,
    /// `--json`.
    Json,
    /// `--fallback hooks`.
    Hooks,
    /// The job runs under `ummunotify audit`.
    Audit,
    /// The user has opted out of the site's default.
    Off,
    /// The user asked to see messages, so they go to standard error even if the site logs them.
    Stderr,
}

impl Switch {
    /// The name of the variable.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Strict => "UMMUNOTIFY_STRICT",
            Self::Report => "UMMUNOTIFY_REPORT",
            Self::Json => "UMMUNOTIFY_JSON",
            Self::Hooks => "UMMUNOTIFY_HOOKS",
            Self::Audit => "UMMUNOTIFY_AUDIT",
            Self::Off => "UMMUNOTIFY_OFF",
            Self::Stderr => "UMMUNOTIFY_STDERR",
        }
    }

    /// The variable and the value that turn it on.
    pub fn setting(self) -> (&'static str, &'static str) {
        (self.variable(), "1")
    }

    /// Whether this process's environment has it on.
    pub fn is_on(self) -> bool {
        env::var_os(self.variable()).is_some_and(|value| Self::means_on(&value))
    }

    /// Whether this value of a switch's variable turns it on.
    pub fn means_on(value: &OsStr) -> bool {
        !value.is_empty() && value != "0"
    }
}
