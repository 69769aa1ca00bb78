// SPDX-License-Identifier: BSD-2-Clause

//! The environment variables through which the command speaks to the adapters and the stacks.

use std::{
    ffi::{CStr, OsStr},
    os::unix::ffi::OsStrExt,
};

use crate::notices::Notice;

/// The variable that chooses libfabric's own monitor.
pub const LIBFABRIC_MONITOR: &str = "FI_MR_CACHE_MONITOR";

/// The name of a monitor of libfabric's that is in the kernel too.
pub const KDREG2: &str = "kdreg2";

/// A setting that keeps a stack from caching, so that a rank which gets the settings and not the
/// adapters is slow, and not wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Catch {
    /// The stack's variable.
    pub variable: &'static str,
    /// What `run` sets it to. One that is lifted has a spelling that no user would choose, so that
    /// the same choice by a job's own script is left alone.
    pub value: &'static str,
    /// The variable that keeps the value which the user had.
    pub kept_in: &'static str,
    /// Whether the adapters hide it from a stack that they serve, and show the user's own value.
    pub is_lifted: bool,
}

/// Turns off libfabric's own monitor. An imported one takes its place all the same.
pub const LIBFABRIC_CATCH: Catch = Catch {
    variable: LIBFABRIC_MONITOR,
    value: "disabled",
    kept_in: "UMMUNOTIFY_USER_FI_MONITOR",
    is_lifted: false,
};

/// libfabric's efa provider does not start if it wants a cache and has no monitor.
pub const EFA_CATCH: Catch = Catch {
    variable: "FI_EFA_MR_CACHE_ENABLE",
    value: "oFF",
    kept_in: "UMMUNOTIFY_USER_EFA_CACHE",
    is_lifted: true,
};

/// This part of libfabric's opx provider cannot work without a monitor.
const OPX_CATCH: Catch = Catch {
    variable: "FI_OPX_TID_DISABLE",
    value: "1",
    kept_in: "UMMUNOTIFY_USER_OPX_TID",
    is_lifted: false,
};

/// Turns off UCX's hooks.
pub const UCX_CATCH: Catch = Catch {
    variable: "UCX_MEM_MMAP_HOOK_MODE",
    value: "nONE",
    kept_in: "UMMUNOTIFY_USER_UCX_HOOKS",
    is_lifted: true,
};

/// Turns off Open MPI's hooks. `mpirun` passes both variables on to other nodes, by their prefix.
pub const OPEN_MPI_CATCH: Catch = Catch {
    variable: "OMPI_MCA_memory",
    value: "^patcher,patcher",
    kept_in: "OMPI_UMMUNOTIFY_USER_MEMORY",
    is_lifted: true,
};

/// All that `run` sets.
pub const CATCHES: [Catch; 5] = [
    LIBFABRIC_CATCH,
    EFA_CATCH,
    OPX_CATCH,
    UCX_CATCH,
    OPEN_MPI_CATCH,
];

/// Under `--strict`, these make `MPI_Init` fail, in Open MPI and in MPICH. The adapters hide them
/// from every caller, so they stop only a rank that has lost the adapters.
pub const STRICT_CATCHES: [Catch; 2] = [
    Catch {
        variable: "OMPI_MCA_hook",
        value: NO_ADAPTERS,
        kept_in: "OMPI_UMMUNOTIFY_USER_HOOK",
        is_lifted: true,
    },
    Catch {
        variable: "MPIR_CVAR_PROCTABLE_PRINT",
        value: NO_ADAPTERS,
        kept_in: "UMMUNOTIFY_USER_PROCTABLE",
        is_lifted: true,
    },
];

/// Open MPI shows this as the name of a component that it did not find.
const NO_ADAPTERS: &str = "ummunotify_is_strict_and_this_rank_has_no_adapters";

/// `--log`, as [`Log::parse`](crate::log::Log::parse) takes it.
pub const LOG: &str = "UMMUNOTIFY_LOG";

/// `--cache-for`, as names with commas between them.
pub const CACHE_FOR: &str = "UMMUNOTIFY_CACHE_FOR";

/// Whether one of the names in a value of [`CACHE_FOR`] is that of this file. `gloo`, `libgloo` and
/// `libgloo.so.1` all name the last of those.
pub fn names_library(names: &str, file: &str) -> bool {
    let file = file.to_ascii_lowercase();
    let names = names.split(',').map(|it| it.trim().to_ascii_lowercase());
    names.filter(|name| !name.is_empty()).any(|name| {
        let starts = [Some(&file[..]), file.strip_prefix("lib")];
        let mut rests = starts.into_iter().filter_map(|it| it?.strip_prefix(&name));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
    })
}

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
    /// `--renew-keys`.
    RenewKeys,
    /// The job runs under `ummunotify audit`.
    Audit,
    /// The user has opted out of the site's default.
    Off,
    /// The user asked to see messages, so they go to standard error even if the site logs them.
    Stderr,
}

/// What a word for yes or no means, in any letter case. An empty one means no.
pub fn yes_or_no(word: &[u8]) -> Option<bool> {
    const YES: [&str; 8] = ["1", "y", "yes", "t", "true", "on", "enable", "enabled"];
    const NO: [&str; 9] = [
        "", "0", "n", "no", "f", "false", "off", "disable", "disabled",
    ];
    // A script that was saved on Windows leaves a carriage return after it.
    let is_it = |known: &&str| word.trim_ascii().eq_ignore_ascii_case(known.as_bytes());
    if YES.iter().any(is_it) {
        Some(true)
    } else if NO.iter().any(is_it) {
        Some(false)
    } else {
        None
    }
}

impl Switch {
    /// Every switch.
    pub const ALL: [Self; 8] = [
        Self::Strict,
        Self::Report,
        Self::Json,
        Self::Hooks,
        Self::RenewKeys,
        Self::Audit,
        Self::Off,
        Self::Stderr,
    ];

    fn c_variable(self) -> &'static CStr {
        match self {
            Self::Strict => c"UMMUNOTIFY_STRICT",
            Self::Report => c"UMMUNOTIFY_REPORT",
            Self::Json => c"UMMUNOTIFY_JSON",
            Self::Hooks => c"UMMUNOTIFY_HOOKS",
            Self::RenewKeys => c"UMMUNOTIFY_RENEW_KEYS",
            Self::Audit => c"UMMUNOTIFY_AUDIT",
            Self::Off => c"UMMUNOTIFY_OFF",
            Self::Stderr => c"UMMUNOTIFY_STDERR",
        }
    }

    /// The name of the variable.
    pub fn variable(self) -> &'static str {
        self.c_variable().to_str().unwrap_or_default()
    }

    /// The variable and the value that turn it on.
    pub fn setting(self) -> (&'static str, &'static str) {
        (self.variable(), "1")
    }

    /// Whether this process's environment has it on. This allocates nothing.
    pub fn is_on(self) -> bool {
        // SAFETY: The name is a C string, and so is a value. That is read at once, and whoever
        // changes the environment must make sure that no other thread is reading it.
        unsafe {
            let value = libc::getenv(self.c_variable().as_ptr());
            !value.is_null() && self.means_on(OsStr::from_bytes(CStr::from_ptr(value).to_bytes()))
        }
    }

    /// Whether this value of its variable turns it on. One that is neither yes nor no never takes
    /// protection away, or silences a warning.
    pub fn means_on(self, value: &OsStr) -> bool {
        yes_or_no(value.as_bytes())
            .unwrap_or(!matches!(self, Self::Off | Self::Audit | Self::Hooks))
    }

    /// A notice for each switch in this process's environment that is neither yes nor no.
    pub fn mistakes() -> impl Iterator<Item = Notice> {
        Self::ALL.into_iter().filter_map(|switch| {
            let value = std::env::var_os(switch.variable())?;
            yes_or_no(value.as_bytes())
                .is_none()
                .then(|| Notice::Invalid {
                    setting: format!("{}={}", switch.variable(), value.to_string_lossy()),
                    taken_as: switch.means_on(&value),
                })
        })
    }
}
