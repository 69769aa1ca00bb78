// SPDX-License-Identifier: BSD-2-Clause

use std::io;

use rustix::process::{Resource, getrlimit};

/// The result of a call to this library.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Each message names the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device cannot be opened.
    #[error("cannot open /dev/ummunotify: {0}; {cure}", cure = cure_for_open(.0))]
    Open(io::Error),
    /// The module that is loaded is of an earlier release, and lacks what the library needs.
    #[error(
        "the loaded ummunotify module is older than this library; as root, reload it (rmmod \
         ummunotify && modprobe ummunotify)"
    )]
    Outdated,
    /// The user or the file holds as much as the module allows.
    #[error(
        "a limit of the ummunotify module was reached; raise its parameter max_user_watches or \
         max_user_pages"
    )]
    Limit,
    /// The caller is a fork child of the process that opened the monitor.
    #[error("this monitor belongs to the parent process; open another after fork")]
    Forked,
    /// The program closed the monitor's descriptor, as a loop that closes every descriptor does.
    #[error(
        "the program closed this library's descriptor of /dev/ummunotify; close descriptors \
         before opening a cache or monitor, or open another"
    )]
    Closed,
    /// An argument is out of range.
    #[error("{0}")]
    Invalid(&'static str),
    /// The backend is out of memory, although all idle registrations were evicted.
    #[error(
        "cannot pin {length} more bytes, with every idle registration evicted; RLIMIT_MEMLOCK \
         (ulimit -l) is {}",
        memlock_limit()
    )]
    PinLimit {
        /// The size of the request, in whole pages.
        length: usize,
    },
    /// The backend refused the memory.
    #[error("cannot register {length} bytes at {start:#x}: {source}{}", cure_for_register(.source))]
    Register {
        /// The start of the request's first page.
        start: usize,
        /// The size of the request, in whole pages.
        length: usize,
        /// What the backend said.
        source: io::Error,
    },
    /// Some other call to the system failed.
    #[error("cannot {action}: {source}")]
    System {
        /// What the call was for.
        action: &'static str,
        /// What it said.
        source: io::Error,
    },
}

impl Error {
    /// The errno that the C interface returns for this error.
    pub fn errno(&self) -> i32 {
        match self {
            Self::Outdated => libc::EPROTO,
            Self::Limit => libc::ENOSPC,
            Self::Forked => libc::EPERM,
            Self::Closed => libc::EBADF,
            Self::Invalid(_) => libc::EINVAL,
            Self::PinLimit { .. } => libc::ENOMEM,
            Self::Open(source) | Self::Register { source, .. } | Self::System { source, .. } => {
                source.raw_os_error().unwrap_or(libc::EIO)
            }
        }
    }

    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |source| Self::System {
            action,
            source: source.into(),
        }
    }
}

fn cure_for_open(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => {
            "load the module (modprobe ummunotify), and pass the device into any container"
        }
        Some(libc::EACCES | libc::EPERM) => {
            "give it mode 0666, and allow it in any container (--device /dev/ummunotify)"
        }
        Some(libc::EMFILE) => "raise ulimit -n, or the module's parameter max_user_files",
        _ => "run `ummunotify check`",
    }
}

fn cure_for_register(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::EAGAIN) => {
            "; every idle registration is evicted, so check the cgroup's rdma.max"
        }
        _ => "",
    }
}

fn memlock_limit() -> String {
    match getrlimit(Resource::Memlock).current {
        Some(bytes) => format!("{} KiB", bytes / 1024),
        None => "unlimited, so the RDMA device or the machine is full".to_owned(),
    }
}
