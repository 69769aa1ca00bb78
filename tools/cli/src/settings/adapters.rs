// SPDX-License-Identifier: BSD-2-Clause

//! The library of adapters: where it is, whether it loads, and its place in `LD_PRELOAD`.

use std::{
    env,
    ffi::{CStr, OsString},
    io::{self, Write},
    mem::MaybeUninit,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use super::environment::Environment;

pub const PRELOAD: &str = "LD_PRELOAD";
/// The variable that gives the path of adapters that have been moved.
pub(super) const LOCATION: &str = "UMMUNOTIFY_ADAPTERS";
/// The internal command that [`answer_probe`] serves.
pub const PROBE: &str = "probe-adapters";

pub const FILE_NAME: &str = "libummunotify_adapters.so";
const ANSWER: &[u8] = b"adapters";
const CURE: &str = "install the adapters (`make install`, or the package ummunotify), or set \
                    UMMUNOTIFY_ADAPTERS to their path";

/// Adapters that the loader accepts, at a path that `LD_PRELOAD` can hold.
pub struct Adapters {
    pub path: String,
    /// What goes into `LD_PRELOAD`.
    pub entry: String,
    /// The file or folder that a container needs for that.
    pub(super) files: String,
}

impl Adapters {
    pub fn find(environment: &Environment) -> Result<Self> {
        let candidates = match environment.get(LOCATION) {
            Some(path) => vec![path.into()],
            None => usual_places()?,
        };
        let Some(path) = candidates.iter().find(|path| path.is_file()) else {
            bail!("cannot find {}; {CURE}", candidates[0].display());
        };
        let path = path.canonicalize()?;
        let is_special = |c: char| c.is_control() || " :$".contains(c);
        let Some(path) = path.to_str().filter(|text| !text.contains(is_special)) else {
            bail!("LD_PRELOAD cannot hold the path {path:?}; move the file to a plainer one");
        };
        let (entry, files) = match by_platform(path) {
            Some(way) => way,
            None => probe(path).map(|()| (path.into(), path.into()))?,
        };
        let path = path.into();
        Ok(Self { path, entry, files })
    }
}

/// The entry that leads only 64-bit programs of glibc to these adapters, and their folder.
/// `tools/packaging/install-adapters` makes the links for it, which a mere copy of the file lacks.
fn by_platform(path: &str) -> Option<(String, String)> {
    let folder = path.strip_suffix(FILE_NAME)?.strip_suffix('/')?;
    let link = PathBuf::from(format!("{folder}/{}/{FILE_NAME}", env::consts::ARCH));
    let entry = format!("{folder}/$PLATFORM/{FILE_NAME}");
    let works = link.canonicalize().ok()?.as_os_str() == path && probe(&entry).is_ok();
    works.then(|| (entry, folder.into()))
}

fn usual_places() -> Result<Vec<PathBuf>> {
    let program = env::current_exe().context("cannot find this program's own path")?;
    let beside = program.with_file_name("");
    let folders = [
        beside.join("../lib/ummunotify"),
        beside,
        "/usr/local/lib/ummunotify".into(),
        "/usr/lib/ummunotify".into(),
    ];
    Ok(folders.map(|folder| folder.join(FILE_NAME)).into())
}

/// The loader only warns of a library that it cannot preload, so a child tries it first. Loading it
/// here instead would crash on a file that is cut short.
fn probe(path: &str) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(PROBE).env_clear().env(PRELOAD, path);
    command.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot try the adapters")?;
    let answer = child.stdout.take().map(io::read_to_string);
    let complaint = child.stderr.take().map(io::read_to_string);
    // There is no status to be had if our caller ignores SIGCHLD.
    let _ = child.wait();
    let complaint = complaint.and_then(Result::ok).unwrap_or_default();
    let detail = complaint.lines().next().map(|line| format!(" ({line})"));
    ensure!(
        answer
            .and_then(Result::ok)
            .is_some_and(|answer| answer.as_bytes() == ANSWER),
        "{path} is not a working library of adapters{}; {CURE}",
        detail.unwrap_or_default()
    );
    Ok(())
}

/// Where the library that gives this process a function begins.
fn provider_of(function: &CStr, version: &CStr) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: The names are C strings. `dladdr` takes any address, and a success fills `info`.
    unsafe {
        let address = libc::dlvsym(libc::RTLD_DEFAULT, function.as_ptr(), version.as_ptr());
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase.addr())
    }
}

/// No library but ours defines both a function of libfabric and one of libibverbs.
pub fn answer_probe() -> Result<ExitCode> {
    let provider = provider_of(c"fi_fabric", c"FABRIC_1.1");
    if provider.is_some() && provider == provider_of(c"ibv_alloc_pd", c"IBVERBS_1.1") {
        io::stdout().write_all(ANSWER)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn entries(environment: &Environment) -> impl Iterator<Item = &[u8]> {
    let list = environment.get(PRELOAD).unwrap_or_default().as_bytes();
    list.split(|byte| b" :".contains(byte))
        .filter(|entry| !entry.is_empty())
}

/// Another installation's adapters count too, since two copies would both stand in for each call.
fn is_ours(entry: &[u8], environment: &Environment) -> bool {
    let moved = || {
        PathBuf::from(environment.get(LOCATION)?)
            .canonicalize()
            .ok()
    };
    entry.rsplit(|byte| *byte == b'/').next() == Some(FILE_NAME.as_bytes())
        || moved().is_some_and(|moved| moved.as_os_str().as_bytes() == entry)
}

pub fn is_preloaded(environment: &Environment) -> bool {
    entries(environment).any(|entry| is_ours(entry, environment))
}

/// `LD_PRELOAD` with these adapters once, or with none. They take the place of any that are there.
/// Otherwise the user's libraries stay first: sanitizers insist on that, and allocators expect it.
pub(super) fn preload(present: &Environment, adapters: Option<&Adapters>) -> Option<OsString> {
    let path = adapters.map(|adapters| adapters.entry.as_bytes());
    let mut unplaced = path;
    let mut list: Vec<_> = entries(present)
        .filter_map(|entry| {
            if Some(entry) == path || is_ours(entry, present) {
                unplaced.take()
            } else {
                Some(entry)
            }
        })
        .collect();
    list.extend(unplaced);
    (!list.is_empty()).then(|| OsString::from_vec(list.join(&b':')))
}
