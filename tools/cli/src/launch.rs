// SPDX-License-Identifier: BSD-2-Clause

//! `run`, `audit` and `off`: become the job, with the adapters in it or without them.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use ummunotify_job::{notices::Notice, settings::Switch};

use crate::{
    inherited,
    settings::{Adapters, Environment, Mode, Plan, applied, catches},
};

pub fn launch(plan: Plan, command: &[OsString]) -> Result<ExitCode> {
    let present = Environment::present();
    plan.record_opting_out(&Plan::of(&present));
    let plan = plan.within(Plan::of(&present));
    let adapters = (plan.mode != Mode::Off).then(|| Adapters::find(&present));
    let mistakes: Vec<_> = Switch::mistakes().collect();
    // SAFETY: This program starts no thread.
    unsafe { applied(&plan, adapters.transpose()?.as_ref(), &present)?.adopt() };
    for mistake in mistakes {
        mistake.say(plan.json);
    }
    for catch in catches(plan.mode, &present).filter(|catch| !catch.is_lifted) {
        if let Some(theirs) = present.get(catch.variable).filter(|it| *it != catch.value) {
            let setting = format!("{}={}", catch.variable, theirs.to_string_lossy());
            Notice::Overriding { setting }.say(plan.json);
        }
    }
    become_program(command, false)
}

/// Returns only if the program cannot start. `mpirun` finds one in the current folder too, if it is
/// not on `PATH`.
pub fn become_program(command: &[OsString], like_mpirun: bool) -> Result<ExitCode> {
    let (program, arguments) = command.split_first().context("no command was given")?;
    let execute = |path: &OsStr| {
        let mut command = Command::new(path);
        // SAFETY: `exec` does not fork, so the closure may call anything.
        unsafe {
            command.pre_exec(|| {
                inherited::pass_on();
                Ok(())
            });
        }
        command.arg0(program).args(arguments).exec()
    };
    let mut error = execute(program);
    let here = Path::new(".").join(program);
    if like_mpirun && !program.as_bytes().contains(&b'/') && here.is_file() {
        error = execute(here.as_os_str());
    }
    let _ = writeln!(io::stderr(), "ummunotify: cannot run {program:?}: {error}");
    Ok(ExitCode::from(match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    }))
}
