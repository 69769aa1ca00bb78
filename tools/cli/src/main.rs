// SPDX-License-Identifier: BSD-2-Clause

//! The `ummunotify` command.

mod check;
mod env;
mod launch;
mod settings;
mod stat;

use std::{ffi::OsString, fs, io, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

/// Keeps RDMA registration caches from going stale
#[derive(Parser)]
#[command(
    name = "ummunotify",
    version,
    after_help = "\
Examples:
  ummunotify check
  mpirun -n 2 ummunotify run -- ./app"
)]
struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Args, Clone, Copy)]
struct JobOptions {
    /// Fail a rank that an adapter cannot serve, rather than let it run uncached or unprotected
    #[arg(long)]
    strict: bool,
    /// Print, as each rank ends, which adapter was active and what it did
    #[arg(long)]
    report: bool,
}

#[derive(Args)]
struct Job {
    /// Have each rank write its messages as lines of JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// For a batch script
    Sh,
    /// For a Tcl module file
    Modulefile,
    /// As options of Open MPI's mpirun, which pass the settings to remote ranks
    Mpirun,
}

#[derive(Subcommand)]
enum Action {
    /// Run a job with ummunotify in charge of its registration caches
    #[command(after_help = "\
The command replaces this process, so signals and the exit status are its own. If it cannot start,
the status is 127 (not found), 126 (not executable) or 125.

Put it after the launcher. Before Open MPI's mpirun, it reaches only the ranks on this node.

Examples:
  mpirun -n 2 ummunotify run -- ./app
  srun ummunotify run --strict --report -- ./app")]
    Run {
        #[command(flatten)]
        options: JobOptions,
        #[command(flatten)]
        job: Job,
    },
    /// Print the settings that `run` makes
    #[command(after_help = "\
Examples:
  eval \"$(ummunotify env)\"
  mpirun $(ummunotify env --format mpirun) --host a,b ./app")]
    Env {
        #[command(flatten)]
        options: JobOptions,
        /// How to write them
        #[arg(long, value_enum, default_value = "sh")]
        format: Format,
        /// Print a JSON object instead
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
    /// Run a libfabric job on its own monitor, and report the stale cache hits that it serves
    #[command(after_help = "\
A stale hit used a range that had been unmapped. A suspect hit used one that had been cleared, which
may or may not have replaced its pages. The job is not protected.

Examples:
  mpirun -n 2 ummunotify audit -- ./app
  srun ummunotify audit --json -- ./app 2>findings")]
    Audit {
        #[command(flatten)]
        job: Job,
    },
    /// Check that this node is ready
    #[command(after_help = "\
The exit status is 0 if the node is ready, even with warnings, and 1 if it is not.

Example:
  ummunotify check --json")]
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show who uses the device
    #[command(after_help = "\
Only root sees other users' processes.

Example:
  ummunotify stat --watch 4711")]
    Stat {
        /// Show only this process
        pid: Option<u32>,
        /// Repeat every second
        #[arg(long)]
        watch: bool,
        /// Print a line of JSON for each sample
        #[arg(long)]
        json: bool,
    },
    /// Write the manual pages and shell completions into a folder
    #[command(hide = true)]
    Generate { folder: PathBuf },
}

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
