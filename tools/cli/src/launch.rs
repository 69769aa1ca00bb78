// SPDX-License-Identifier: BSD-2-Clause

//! `run`, `env` and `audit`: the environment that puts the adapters into a job.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::PathBuf,
    process::{Command, ExitCode},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{Format, JobOptions};

const ADAPTERS: &str = "libummunotify_adapters.so";

/// These turn off each stack's own monitor. An adapter turns caching back on, so a stack that no
/// adapter reaches runs uncached, and not stale.
const OWN_MONITORS_OFF: [(&str, &str); 3] = [
    ("FI_MR_CACHE_MONITOR", "disabled"),
    ("UCX_MEM_MMAP_HOOK_MODE", "none"),
    ("OMPI_MCA_memory", "^patcher"),
];

fn settings(options: JobOptions) -> Vec<(&'static str, &'static str)> {
    let mut settings = OWN_MONITORS_OFF.to_vec();
    settings.extend(options.strict.then_some(("UMMUNOTIFY_STRICT", "1")));
    settings.extend(options.report.then_some(("UMMUNOTIFY_REPORT", "1")));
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
fn preload(adapters: &str) -> OsString {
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

pub fn run(options: JobOptions, command: &[OsString]) -> Result<ExitCode> {
    for (name, ours) in OWN_MONITORS_OFF {
        if let Some(theirs) = env::var_os(name).filter(|theirs| theirs != ours) {
            eprintln!("ummunotify: overriding {name}={}", theirs.to_string_lossy());
        }
    }
    execute(command, |job| {
        job.envs(settings(options)).env_remove("UMMUNOTIFY_AUDIT")
    })
}

pub fn audit(command: &[OsString]) -> Result<ExitCode> {
    ensure!(
        env::var_os("FI_MR_CACHE_MONITOR").is_none_or(|monitor| monitor != "disabled"),
        "FI_MR_CACHE_MONITOR=disabled leaves no cache to audit; unset it, and the other settings of \
         `ummunotify env`"
    );
    execute(command, |job| job.env("UMMUNOTIFY_AUDIT", "1"))
}

/// Rust's runtime changes this before `main`, and resets it for `exec`. The job should inherit it.
static INHERITED_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_sigpipe() {
        // SAFETY: Ignoring a signal runs no code.
        let inherited = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        INHERITED_SIGPIPE.store(inherited, Relaxed);
    }
    note_sigpipe
};

fn execute(
    command: &[OsString],
    set_up: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<ExitCode> {
    let (program, arguments) = command.split_first().context("no command was given")?;
    let mut job = Command::new(program);
    set_up(&mut job)
        .args(arguments)
        .env("LD_PRELOAD", preload(&find_adapters()?));
    // SAFETY: There is no fork, and the disposition is one that the process started with.
    unsafe {
        job.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Relaxed));
            Ok(())
        });
    }
    let error = job.exec();
    eprintln!("ummunotify: cannot run {program:?}: {error}");
    Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    }))
}

pub fn print(options: JobOptions, format: Format, json: bool) -> Result<ExitCode> {
    let (adapters, settings) = (find_adapters()?, settings(options));
    let whole_preload = preload(&adapters).to_string_lossy().into_owned();
    let all = || {
        settings
            .iter()
            .copied()
            .chain([("LD_PRELOAD", &*whole_preload)])
    };
    let mut output = io::stdout().lock();
    match format {
        _ if json => writeln!(output, "{}", all().collect::<serde_json::Value>())?,
        Format::Sh => {
            for (name, value) in &settings {
                writeln!(output, "export {name}='{value}'")?;
            }
            let quoted = adapters.replace('\'', r"'\''");
            writeln!(
                output,
                "export LD_PRELOAD=\"${{LD_PRELOAD:+$LD_PRELOAD:}}\"'{quoted}'"
            )?;
        }
        Format::Modulefile => {
            for (name, value) in &settings {
                writeln!(output, "setenv {name} {{{value}}}")?;
            }
            let escape = |c: char| {
                (!c.is_alphanumeric() && !"/._-".contains(c))
                    .then_some('\\')
                    .into_iter()
                    .chain([c])
            };
            writeln!(
                output,
                "append-path LD_PRELOAD {}",
                adapters.chars().flat_map(escape).collect::<String>()
            )?;
        }
        Format::Mpirun => {
            let options: Vec<_> = all()
                .map(|(name, value)| format!("-x {name}={}", value.replace(' ', ":")))
                .collect();
            writeln!(output, "{}", options.join(" "))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
