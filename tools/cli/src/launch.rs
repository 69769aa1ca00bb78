// SPDX-License-Identifier: BSD-2-Clause

//! `run` and `audit`: become the job, with the adapters in it.

use std::{
    env, io,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};
use ummunotify_job::{
    notices::Notice,
    settings::{LIBFABRIC_MONITOR, OWN_MONITORS_OFF, Switch},
};

use crate::{
    arguments::{Job, JobOptions},
    settings::{find_adapters, monitors_off, preload, settings},
};

pub fn run(options: JobOptions, job: &Job) -> Result<ExitCode> {
    for (name, ours) in monitors_off(options) {
        if let Some(theirs) = env::var_os(name).filter(|theirs| theirs != ours) {
            Notice::Overriding(&format!("{name}={}", theirs.to_string_lossy())).say(job.json);
        }
    }
    execute(job, |command| {
        // They may be left from `ummunotify env`, and `--fallback hooks` must undo them.
        for (name, ours) in OWN_MONITORS_OFF {
            if env::var_os(name).is_some_and(|theirs| theirs == ours) {
                command.env_remove(name);
            }
        }
        command
            .env_remove(Switch::Hooks.variable())
            .envs(settings(options))
            .env_remove(Switch::Audit.variable())
    })
}

pub fn audit(job: &Job) -> Result<ExitCode> {
    ensure!(
        env::var_os(LIBFABRIC_MONITOR).is_none_or(|monitor| monitor != "disabled"),
        "FI_MR_CACHE_MONITOR=disabled leaves no cache to audit; unset it, and the other settings \
         of `ummunotify env`"
    );
    execute(job, |command| command.envs([Switch::Audit.setting()]))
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

fn execute(job: &Job, set_up: impl FnOnce(&mut Command) -> &mut Command) -> Result<ExitCode> {
    let (program, arguments) = job.command.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    set_up(&mut command)
        .args(arguments)
        .envs(job.json.then_some(Switch::Json.setting()))
        .env("LD_PRELOAD", preload(&find_adapters()?));
    // SAFETY: `exec` does not fork, so the closure may call anything. A process starts with a
    // signal ignored or at its default, so the disposition is no pointer to code.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Relaxed));
            Ok(())
        });
    }
    let error = command.exec();
    eprintln!("ummunotify: cannot run {program:?}: {error}");
    Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    }))
}
