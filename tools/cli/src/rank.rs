// SPDX-License-Identifier: BSD-2-Clause

//! The far end of a launcher: gives a rank the plan that was made before the launcher.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use ummunotify_job::notices::Notice;

use crate::{
    env::print_for_slurm,
    launch::become_program,
    settings::{
        Adapters, Environment, Mode, Plan, applied, carried_plan, is_preloaded, preloading,
        restated,
    },
};

/// Gives this process the rank's environment. If that has to do without the adapters, returns why.
fn reach(present: &Environment) -> Result<Option<String>> {
    let (own, Some(carried)) = (Plan::of(present), carried_plan(present)) else {
        return Ok(None);
    };
    let plan = Plan {
        local: true,
        ..Plan::of(&carried)
    };
    let adapters = Adapters::find(&carried);
    // On the launcher's node a rank has the settings already, perhaps with its user's changes.
    let has_settings = is_preloaded(present) && own.mode == plan.mode;
    let plan = plan.within(own);
    let environment = match has_settings {
        true => preloading(&restated(&plan, present), adapters.as_ref().ok()),
        false => applied(&plan, adapters.as_ref().ok(), present)?,
    };
    // SAFETY: This program starts no thread.
    unsafe { environment.adopt() };
    Ok(adapters.err().map(|error| format!("{error:#}")))
}

/// Returns whether the rank may start all the same.
fn admit_no_adapters(reason: String) -> bool {
    let plan = Plan::of(&Environment::present());
    let notice = match plan.mode {
        Mode::Protect => Notice::Uncached {
            stack: "MPI".into(),
            reason,
        },
        Mode::Audit => Notice::Unaudited { reason },
        Mode::Hooks | Mode::Off => Notice::Unprotected { reason },
    };
    match plan.strict {
        true => notice.stopping().say(plan.json),
        false => notice.say(plan.json),
    }
    !plan.strict
}

/// As the agent of Open MPI's `mpirun`.
pub fn start(command: &[OsString]) -> Result<ExitCode> {
    match reach(&Environment::present())?.is_none_or(admit_no_adapters) {
        true => become_program(command, true),
        false => Ok(ExitCode::FAILURE),
    }
}

/// Slurm gives a prolog no arguments, so only the environment can tell.
pub fn is_task_prolog() -> bool {
    env::args_os().len() == 1
        && env::var_os("SLURM_SCRIPT_CONTEXT").is_some_and(|context| context == "prolog_task")
        && carried_plan(&Environment::present()).is_some()
}

/// As the task prolog of `srun`.
pub fn prepare_task() -> Result<ExitCode> {
    let before = Environment::present();
    if let Some(reason) = reach(&before)? {
        // Slurm takes both streams, and shows the user only the lines that begin so.
        io::stderr().write_all(b"print ")?;
        if !admit_no_adapters(reason) {
            return Ok(ExitCode::FAILURE);
        }
    }
    print_for_slurm(&Environment::present(), &before)?;
    Ok(ExitCode::SUCCESS)
}
