// SPDX-License-Identifier: BSD-2-Clause

//! Which MPI stacks a job on this node would find, and whether the adapters serve them.

use std::{
    env,
    ffi::CStr,
    fs,
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
    ptr::NonNull,
};

use ummunotify_job::stacks::{LIBFABRIC, OPEN_MPI, Series, Stack, UCX, is_separate_verbs_provider};

use super::finding::Finding;

/// A command that describes a stack, and the start of the line that has the answer.
type Question = (&'static str, &'static str, &'static str);

/// The stack's tool is asked first, because environment modules often set only `PATH`. Nodes that
/// have just the runtime package have no tool, and then the library is.
const PLACES: [(&Stack, Question, &CStr); 3] = [
    (
        &LIBFABRIC,
        ("fi_info", "--version", "libfabric:"),
        c"libfabric.so.1",
    ),
    (
        &UCX,
        ("ucx_info", "-v", "# Library version:"),
        c"libucp.so.0",
    ),
    (
        &OPEN_MPI,
        ("ompi_info", "--version", "Open MPI v"),
        c"libmpi.so.40",
    ),
];

fn ask_tool((tool, option, label): Question) -> Option<String> {
    let output = Command::new(tool).arg(option).stdin(Stdio::null()).output();
    String::from_utf8_lossy(&output.ok()?.stdout)
        .lines()
        .find_map(|line| line.strip_prefix(label))
        .map(|answer| answer.trim().to_owned())
}

fn ask_library(stack: &Stack, soname: &CStr) -> Option<String> {
    // SAFETY: The names are C strings, and the library's constructors are ones that any job runs.
    // `read_version` gets the address of its own symbol, in a library that is never closed.
    unsafe {
        let library = NonNull::new(libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY))?;
        let symbol = NonNull::new(libc::dlsym(library.as_ptr(), stack.version_symbol.as_ptr()))?;
        (stack.read_version)(symbol).map(|series| series.to_string())
    }
}

/// As with Intel MPI, whose start-up script sets this path.
fn has_separate_provider() -> bool {
    let path = env::var_os("FI_PROVIDER_PATH").unwrap_or_default();
    let mut files = env::split_paths(&path)
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    files.any(|file| is_separate_verbs_provider(file.file_name().as_bytes()))
}

fn judge(stack: &Stack, version: Option<String>) -> Finding {
    match version {
        None => Finding::Ok("not found".into()),
        Some(version) if stack.name == LIBFABRIC.name && has_separate_provider() => Finding::Ok(
            format!("{version}, cached at libibverbs, because its provider is a separate library"),
        ),
        Some(version) if Series::of(&version).is_some_and(|it| stack.known.contains(&it)) => {
            Finding::Ok(format!("{version}, supported"))
        }
        Some(version) => Finding::Warning(format!(
            "{version} {}; the adapter knows {}",
            stack.otherwise,
            stack.known_releases()
        )),
    }
}

/// MPICH and its relatives leave caching to the library under them. One build can have several.
fn mpich(found: &[(&Stack, Option<String>)]) -> Finding {
    let ask = |option, labels: [_; 2]| {
        let mut labels = labels.into_iter();
        labels.find_map(|label| ask_tool(("mpichversion", option, label)))
    };
    let Some(version) = ask("--version", ["MPICH Version:", "MVAPICH Version:"]) else {
        return Finding::Ok("not found".into());
    };
    let device = ask("--device", ["MPICH Device:", "MVAPICH Device:"]).unwrap_or_default();
    let modules = device.strip_prefix("ch4:").unwrap_or_default();
    let stacks = modules.split([' ', ',']).filter_map(|module| match module {
        "ucx" => Some(UCX.name),
        "ofi" => Some(LIBFABRIC.name),
        _ => None,
    });
    let stacks: Vec<_> = stacks.collect();
    if stacks.is_empty() {
        return Finding::Warning(format!(
            "{version} on {device:?} has no adapter; use a build on ch4:ucx or ch4:ofi"
        ));
    }
    let detail = format!("{version} on {}", stacks.join(" or "));
    if found
        .iter()
        .any(|(other, version)| stacks.contains(&other.name) && version.is_some())
    {
        Finding::Ok(detail)
    } else {
        Finding::Warning(format!(
            "{detail}, which was not found; see what `ummunotify run --report` says of a job"
        ))
    }
}

pub(super) fn findings() -> impl Iterator<Item = (&'static str, Finding)> {
    let found = PLACES.map(|(stack, question, soname)| {
        (
            stack,
            ask_tool(question).or_else(|| ask_library(stack, soname)),
        )
    });
    let mpich = ("MPICH", mpich(&found));
    let stacks = found.map(|(stack, version)| (stack.name, judge(stack, version)));
    stacks.into_iter().chain([mpich])
}
