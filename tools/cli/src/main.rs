// SPDX-License-Identifier: BSD-2-Clause

//! The `ummunotify` command.

mod arguments;
mod check;
mod env;
mod launch;
mod settings;
mod stat;

use std::{fs, io, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::arguments::{Action, Arguments};

fn generate(folder: PathBuf) -> Result<ExitCode> {
    fs::create_dir_all(&folder)?;
    clap_mangen::generate_to(Arguments::command(), &folder)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Arguments::command(), "ummunotify", &folder)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let (result, failure) = match Arguments::parse().action {
        Action::Run { options, job } => (launch::run(options, &job), 125),
        Action::Audit { job } => (launch::audit(&job), 125),
        Action::Env {
            options,
            format,
            json,
        } => (env::print(options, format, json), 1),
        Action::Check { json } => (check::check(json), 1),
        Action::Stat { pid, watch, json } => (stat::stat(pid, watch, json), 1),
        Action::Generate { folder } => (generate(folder), 1),
    };
    result.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            eprintln!("ummunotify: {error:#}");
        }
        ExitCode::from(failure)
    })
}
