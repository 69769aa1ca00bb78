// SPDX-License-Identifier: BSD-2-Clause

//! The command line, from which the help, the manual pages and the completions come too.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use ummunotify_job::{log::Log, settings::Switch};

use crate::settings::{Mode, Plan};

/// Keeps RDMA registration caches from going stale
#[derive(Parser)]
#[command(
    name = "ummunotify",
    version,
    after_help = "\
Examples:
  ummunotify check --job
  mpirun -n 2 ummunotify run -- ./app"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Args, Default)]
pub struct Protection {
    /// Fail a rank that an adapter cannot serve, rather than let it run uncached or unprotected
    #[arg(long)]
    strict: bool,
    /// Print, as each rank ends, which adapter was active and what it did
    #[arg(long)]
    report: bool,
    /// Give any library that posts work with a stale key a fresh one, as GASNet gets by default
    #[arg(long)]
    renew_keys: bool,
    /// Cache at libibverbs for these libraries, which have no cache; a key then stays usable after
    /// it is deregistered
    #[arg(long, value_name = "LIBRARY", value_delimiter = ',', value_parser = library_name)]
    cache_for: Vec<String>,
    /// What becomes of a stack that cannot be served [default: uncached, or hooks if
    /// UMMUNOTIFY_HOOKS is on]
    #[arg(long, value_enum)]
    fallback: Option<Fallback>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Fallback {
    /// It runs without its cache, which is slower and cannot go stale
    Uncached,
    /// It keeps its cache and its own memory hooks, as it would alone, and is not protected
    Hooks,
}

#[derive(Args)]
pub struct Reach {
    /// Send the ranks' messages, as JSON, to `syslog` or to a file; in its name, %h stands for the
    /// host and %j for the job
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = log)]
    log: Option<String>,
    /// Do not have the launcher start the ranks through this command, so that the other nodes need
    /// not have it
    #[arg(long)]
    local: bool,
}

fn library_name(name: &str) -> Result<String> {
    let name = name.trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    ensure!(
        !name.is_empty() && name.chars().all(is_plain),
        "give the name of a library or a program without its folder, such as gloo"
    );
    Ok(name.into())
}

/// Ranks may start in other folders, so a path is made absolute.
fn log(setting: &str) -> Result<String> {
    ensure!(!setting.is_empty(), "give a file's name, or `syslog`");
    let mut setting = setting.to_owned();
    if matches!(Log::parse(&setting)?, Log::File(_)) && !setting.starts_with('/') {
        let here = env::current_dir()?;
        let here = here.to_str().context("this folder's path is not UTF-8")?;
        setting = format!("{}/{setting}", here.replace('%', "%%"));
    }
    ensure!(
        !setting.contains(char::is_control),
        "the path holds a control character"
    );
    ensure!(
        !Path::new(&setting).is_dir(),
        "that is a folder; add a name such as %j-%h.json"
    );
    Ok(setting)
}

impl Protection {
    /// Takes `--fallback` from the environment, if the command line does not give it.
    pub fn or_inherited(mut self) -> Self {
        if self.fallback.is_none() && Switch::Hooks.is_on() {
            self.fallback = Some(Fallback::Hooks);
        }
        self
    }

    pub fn plan(&self, audit: bool, reach: Reach, json: bool) -> Plan {
        Plan {
            mode: match self.fallback {
                _ if audit => Mode::Audit,
                None | Some(Fallback::Uncached) => Mode::Protect,
                Some(Fallback::Hooks) => Mode::Hooks,
            },
            strict: self.strict,
            report: self.report,
            renew_keys: self.renew_keys,
            cache_for: self.cache_for.iter().cloned().collect(),
            json,
            stderr: reach.log.is_none() && (audit || json || self.report),
            log: reach.log,
            local: reach.local,
        }
    }
}

#[derive(Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Job {
    /// Have each rank write its messages as lines of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub reach: Reach,
    #[command(flatten)]
    pub program: Program,
}

#[derive(Args)]
pub struct Logs {
    /// Files, or folders of them; standard input if there are none, or for `-`
    #[arg(value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    /// Count only this job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Exit with 3 if a rank may have moved wrong data, and otherwise with 1 if a message was
    /// unreadable or none was found
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// For a batch script
    Sh,
    /// A module file in Tcl, for Environment Modules or Lmod
    Modulefile,
    /// A module file in Lua, for Lmod
    Lmod,
    /// For Slurm's TaskProlog to print; it keeps what the job's user has chosen
    SlurmProlog,
    /// As options of Open MPI's mpirun, which pass the settings to remote ranks
    Mpirun,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum StatFormat {
    /// For people
    Table,
    /// A line for each sample
    Json,
    /// The module's counts and limits, in Prometheus's text format
    Prometheus,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a job with ummunotify in charge of its registration caches
    #[command(after_help = "\
The command replaces this process, so signals and the exit status are its own. If it cannot start,
the status is 127 (not found), 126 (not executable) or 125.

It can go before or after the launcher. Either way, each node needs ummunotify at the same path.

Examples:
  mpirun -n 2 ummunotify run -- ./app
  ummunotify run --strict --report -- srun ./app")]
    Run {
        #[command(flatten)]
        protection: Protection,
        #[command(flatten)]
        job: Job,
    },
    /// Run a job on its stack's own monitor, and report the stale cache hits that it serves
    #[command(after_help = "\
A stale hit used pages that had been replaced. A suspect hit may have. The job is not protected,
even on a site that protects jobs by default.

Examples:
  mpirun -n 2 ummunotify audit -- ./app
  ummunotify audit --log findings-%h.json -- srun ./app")]
    Audit {
        #[command(flatten)]
        job: Job,
    },
    /// Run a job without ummunotify, on a site that has it on by default
    #[command(after_help = "\
Example:
  ummunotify off -- srun ./app")]
    Off {
        #[command(flatten)]
        program: Program,
    },
    /// Print the settings that `run` makes
    #[command(after_help = "\
Examples:
  eval \"$(ummunotify env)\"
  ummunotify env --format lmod >modulefiles/ummunotify.lua
  ummunotify env --format slurm-prolog --report --log syslog")]
    Env {
        #[command(flatten)]
        protection: Protection,
        #[command(flatten)]
        reach: Reach,
        /// Print the settings of `audit` instead
        #[arg(long, conflicts_with_all = ["strict", "fallback"])]
        audit: bool,
        /// Print the settings of `off` instead
        #[arg(long, conflicts_with_all = ["audit", "strict", "report", "fallback", "log"])]
        off: bool,
        /// How to write them
        #[arg(long, value_enum, default_value = "sh")]
        format: Format,
        /// Print a JSON object instead
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
    /// Sum up the messages of a job, or of a whole site
    #[command(after_help = "\
It finds the JSON that --log and --json write, in a job's output, in a system log or in the output
of journalctl, and unpacks gzip. Other lines, and messages that are cut short, are skipped and
counted. A protected rank leaves a message only under --report.

A file that cannot be read is named, and makes the exit status 1.

Examples:
  ummunotify report --exit-code /var/log/ummunotify
  journalctl -t ummunotify | ummunotify report --job 4711")]
    Report(Logs),
    /// Check that this node is ready
    #[command(after_help = "\
The exit status is 0 if the node is ready, even with warnings, and 1 if it is not.

--job compiles a small program with mpicc, or with $MPICC, in a temporary folder below the current
one. Ranks on one node seldom use the network card, so give it a launcher that spans two.

Examples:
  ummunotify check --json
  ummunotify check --job -- srun -N 2
  ummunotify check --job --thorough -- srun -N 2")]
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also run an MPI job, alone and protected, and say whether it delivers wrong data
        #[arg(long)]
        job: bool,
        /// Try each way of replacing pages, count registrations and time messages, and print only
        /// that, in a form that can be published
        #[arg(long, requires = "job")]
        thorough: bool,
        /// Give up on the stacks' tools, or on a job, after so long [default: 60 and 300]
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
        timeout: Option<u32>,
        /// What starts the job [default: mpirun -n 2]
        #[arg(last = true, requires = "job")]
        launcher: Vec<OsString>,
    },
    /// Show who uses the device, and what the module has counted
    #[command(after_help = "\
It also lists the processes that hold RDMA registrations and have no adapters. Only root sees other
users' processes.

If the module is not loaded or its counts cannot be read, it says why and the exit status is 1. The
metrics show that as a value instead, and their status is 0.

Examples:
  ummunotify stat --watch 4711
  ummunotify stat --format prometheus")]
    Stat {
        /// Show only this process
        pid: Option<u32>,
        /// Repeat every second
        #[arg(long)]
        watch: bool,
        /// How to write it
        #[arg(long, value_enum, default_value = "table")]
        format: StatFormat,
        /// The same as --format json
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
}
