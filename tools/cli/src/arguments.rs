// SPDX-License-Identifier: BSD-2-Clause

//! The command line, from which the help and the manual pages come too.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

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
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Args, Clone, Copy)]
pub struct JobOptions {
    /// Fail a rank that an adapter cannot serve, rather than let it run uncached or unprotected
    #[arg(long)]
    pub strict: bool,
    /// Print, as each rank ends, which adapter was active and what it did
    #[arg(long)]
    pub report: bool,
    /// What becomes of a stack that cannot be served
    #[arg(long, value_enum, default_value = "uncached")]
    pub fallback: Fallback,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Fallback {
    /// It runs without its cache, which is slower and cannot go stale
    Uncached,
    /// It keeps its cache and its own memory hooks, as it would alone, and is not protected
    Hooks,
}

#[derive(Args)]
pub struct Job {
    /// Have each rank write its messages as lines of JSON
    #[arg(long)]
    pub json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// For a batch script
    Sh,
    /// For a Tcl module file
    Modulefile,
    /// As options of Open MPI's mpirun, which pass the settings to remote ranks
    Mpirun,
}

#[derive(Subcommand)]
pub enum Action {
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
