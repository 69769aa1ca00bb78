// SPDX-License-Identifier: BSD-2-Clause

//! Which MPI stacks a job on this node would find, and whether the adapters serve them.

use std::{
    env,
    ffi::{CStr, CString},
    fs,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    ptr::{NonNull, null_mut},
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

/// What follows `label` on the first line of the command's output that starts with it.
fn answer(command: &mut Command, label: &str) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(label))
        .map(|answer| answer.trim().to_owned())
}

fn ask_tool((tool, option, label): Question) -> Option<String> {
    answer(Command::new(tool).arg(option), label)
}

fn load_and_ask(stack: &Stack, library: &CStr) -> Option<Series> {
    // SAFETY: The names are C strings, and the library's constructors are ones that any job runs.
    // `read_version` gets the address of its own symbol, in a library that is never closed.
    unsafe {
        let library = NonNull::new(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY))?;
        let symbol = NonNull::new(libc::dlsym(library.as_ptr(), stack.version_symbol.as_ptr()))?;
        (stack.read_version)(symbol)
    }
}

/// A child loads it, since two releases of a stack do not fit in one process.
fn ask_library(stack: &Stack, library: &CStr) -> Option<String> {
    let (reader, mut writer) = UnixStream::pair().ok()?;
    // SAFETY: This program has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        load_and_ask(stack, library).map(|series| write!(writer, "{series}"));
        // SAFETY: It only ends the child.
        unsafe { libc::_exit(0) };
    }
    drop(writer);
    let version = io::read_to_string(reader).ok();
    // SAFETY: It stores no status. If the fork failed, there is no child to wait for.
    unsafe { libc::waitpid(child, null_mut(), 0) };
    version.filter(|version| !version.is_empty())
}

/// Intel MPI's start-up script sets the variable. Without it, libfabric looks beside itself.
fn has_separate_provider(libfabric: Option<&Path>) -> bool {
    let folders: Vec<_> = match env::var_os("FI_PROVIDER_PATH") {
        Some(path) => env::split_paths(&path).collect(),
        None => Vec::from_iter(libfabric.map(|path| path.with_file_name("libfabric"))),
    };
    let mut files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    files.any(|file| is_separate_verbs_provider(file.file_name().as_bytes()))
}

fn judge(stack: &Stack, version: &str, library: Option<&Path>) -> Finding {
    if stack.name == LIBFABRIC.name && has_separate_provider(library) {
        Finding::Ok(format!(
            "{version}, cached at libibverbs, because its provider is a separate library"
        ))
    } else if Series::of(version).is_some_and(|series| stack.known.contains(&series)) {
        Finding::Ok(format!("{version}, supported"))
    } else {
        Finding::Warning(format!(
            "{version} {}; the adapter knows {}",
            stack.otherwise,
            stack.known_releases()
        ))
    }
}

/// A stack, and the version of the node's copy.
struct Found {
    stack: &'static Stack,
    soname: &'static CStr,
    version: Option<String>,
}

impl Found {
    fn finding(&self) -> Finding {
        match &self.version {
            Some(version) => judge(self.stack, version, None),
            None => Finding::Ok("not found".into()),
        }
    }

    /// Where the loader finds the stack for MPICH's programs.
    fn path_for_mpich(&self) -> Option<PathBuf> {
        let mut trace = Command::new("mpichversion");
        trace.env("LD_TRACE_LOADED_OBJECTS", "1");
        let place = answer(&mut trace, &format!("{} =>", self.soname.to_str().ok()?))?;
        Some(place.rsplit_once(" (0x")?.0.into())
    }

    /// The copy that MPICH loads, if what is said of the node's does not hold for it.
    fn copy_of_mpich(&self) -> Option<Finding> {
        let path = self.path_for_mpich()?;
        let name = CString::new(path.as_os_str().as_bytes()).ok()?;
        let version = ask_library(self.stack, &name)?;
        let own = judge(self.stack, &version, Some(&path));
        let is_same = self.version.as_deref().and_then(Series::of) == Series::of(&version)
            && own.parts() == judge(self.stack, &version, None).parts();
        (!is_same).then_some(own)
    }
}

/// The version of MPICH or of a relative, and its device, as in `ch4:ucx ofi`.
fn identify_mpich() -> Option<(String, String)> {
    let intel = ("mpiexec.hydra", "--version", "Intel(R) MPI Library");
    if let Some(banner) = ask_tool(intel) {
        let version = banner.split_once("Version ")?.1.split(' ').next()?;
        return Some((format!("Intel MPI {version}"), "ch4:ofi".into()));
    }
    let ask = |option, labels: [_; 2]| {
        let mut labels = labels.into_iter();
        labels.find_map(|label| ask_tool(("mpichversion", option, label)))
    };
    let version = ask("--version", ["MPICH Version:", "MVAPICH Version:"])?;
    let device = ask("--device", ["MPICH Device:", "MVAPICH Device:"]);
    Some((version, device.unwrap_or_default()))
}

/// MPICH and its relatives leave caching to the library under them. One build can have several.
fn mpich(found: &[Found]) -> Finding {
    let Some((version, device)) = identify_mpich() else {
        return Finding::Ok("not found".into());
    };
    let modules = device.strip_prefix("ch4:").unwrap_or_default();
    let names = modules.split([' ', ',']).filter_map(|module| match module {
        "ucx" => Some(UCX.name),
        "ofi" => Some(LIBFABRIC.name),
        _ => None,
    });
    let names: Vec<_> = names.collect();
    if names.is_empty() {
        return Finding::Warning(format!(
            "{version} on {device:?} has no adapter; use a build on ch4:ucx or ch4:ofi"
        ));
    }
    let mut detail = format!("{version} on {}", names.join(" or "));
    let (mut is_found, mut is_known) = (false, true);
    for node in found.iter().filter(|node| names.contains(&node.stack.name)) {
        // Intel MPI has no `mpichversion`, so any that is found is another MPI's.
        let own = (!version.starts_with("Intel")).then(|| node.copy_of_mpich());
        is_found |= node.version.is_some();
        if let Some(own) = own.flatten() {
            detail += &format!("; its own {} {}", node.stack.name, own.parts().1);
            is_found = true;
            is_known &= matches!(own, Finding::Ok(_));
        }
    }
    if !is_found {
        detail += ", which was not found; see what `ummunotify run --report` says of a job";
    }
    match is_found && is_known {
        true => Finding::Ok(detail),
        false => Finding::Warning(detail),
    }
}

pub(super) fn findings() -> impl Iterator<Item = (&'static str, Finding)> {
    let found = PLACES.map(|(stack, question, soname)| Found {
        stack,
        soname,
        version: ask_tool(question).or_else(|| ask_library(stack, soname)),
    });
    let mpich = ("MPICH", mpich(&found));
    let stacks = found.map(|found| (found.stack.name, found.finding()));
    stacks.into_iter().chain([mpich])
}
