// SPDX-License-Identifier: BSD-2-Clause

//! The `ummunotify` command.

mod arguments;
mod check;
mod deadline;
mod env;
mod generate;
mod inherited;
mod launch;
mod metrics;
mod module;
mod processes;
mod rank;
mod report;
mod settings;
mod stat;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::Parser;
use ummunotify_job::agent::START_RANK;

use crate::{
    arguments::{Action, Arguments, Format, Protection, StatFormat},
    settings::Plan,
};

/// The exit status if a job cannot be started, as with env(1).
const NOT_STARTED: u8 = 125;

/// Runs a command whose result is its output.
fn printing(command: impl FnOnce() -> Result<ExitCode>) -> ExitCode {
    let checked = || {
        ensure!(!inherited::output_was_closed(), "standard output is closed");
        let status = command()?;
        io::stdout().flush()?;
        Ok(status)
    };
    conclude(checked(), 1)
}

fn conclude(result: Result<ExitCode>, failure: u8) -> ExitCode {
    result.unwrap_or_else(|error| {
        // A reader such as `head` has had enough.
        let cause = error.downcast_ref::<io::Error>();
        if cause.is_none_or(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "ummunotify: {error:#}");
        }
        ExitCode::from(failure)
    })
}

/// Commands that only programs run. They stay out of the help, the manual and the completions.
fn internal() -> Option<ExitCode> {
    if rank::is_task_prolog() {
        return Some(conclude(rank::prepare_task(), 1));
    }
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let (name, rest) = words.split_first()?;
    Some(match (name.to_str()?, rest) {
        (START_RANK, command) => conclude(rank::start(command), NOT_STARTED),
        (settings::PROBE, []) => printing(settings::answer_probe),
        (check::FIND_STACKS, []) => printing(check::print_stacks),
        ("generate", [folder]) => conclude(generate::generate(Path::new(folder)), 1),
        _ => return None,
    })
}

fn act(action: Action) -> ExitCode {
    let launch = |plan, command: &[_]| conclude(launch::launch(plan, command), NOT_STARTED);
    match action {
        Action::Run { protection, job } => launch(
            protection.or_inherited().plan(false, job.reach, job.json),
            &job.program.command,
        ),
        Action::Audit { job } => launch(
            Protection::default().plan(true, job.reach, job.json),
            &job.program.command,
        ),
        Action::Off { program } => launch(Plan::off(), &program.command),
        Action::Env {
            protection,
            reach,
            audit,
            off,
            format,
            json,
        } => {
            let plan = if off {
                Plan::off()
            } else if matches!(format, Format::Lmod | Format::Modulefile) {
                protection.plan(audit, reach, false)
            } else {
                protection.or_inherited().plan(audit, reach, false)
            };
            printing(|| env::print(plan, (!json).then_some(format)))
        }
        Action::Report(logs) => printing(|| report::report(logs)),
        Action::Check {
            json,
            job,
            thorough,
            timeout,
            launcher,
        } => printing(|| check::check(json, job.then_some(launcher), thorough, timeout)),
        Action::Stat {
            pid,
            watch,
            format,
            json,
        } => printing(|| stat::stat(pid, watch, if json { StatFormat::Json } else { format })),
    }
}

fn main() -> ExitCode {
    internal().unwrap_or_else(|| match Arguments::try_parse() {
        Ok(arguments) => act(arguments.action),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => printing(|| Ok(help.print().map(|()| ExitCode::SUCCESS)?)),
    })
}
