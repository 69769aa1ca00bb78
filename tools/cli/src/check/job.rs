// SPDX-License-Identifier: BSD-2-Clause

//! `check --job`: does this node's own MPI deliver wrong data, and does `run` cure that?

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{self, Command},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::finding::Finding;
use crate::{
    deadline,
    report::count_protected_ranks,
    settings::{Adapters, Environment, Plan, applied, withdrawn},
};

/// A file's path and its text.
pub(super) type Source = (&'static str, &'static str);

const SOURCE: Source = ("heap-trim.c", include_str!("../../../demo/heap-trim.c"));
const RESULT: &str = " transfers delivered wrong data";
const DEFAULT_LAUNCHER: [&str; 3] = ["mpirun", "-n", "2"];

pub(super) struct Job {
    pub launcher: Vec<OsString>,
    pub limit: Duration,
}

/// A folder below the current one, which other nodes are likelier to see than `/tmp`.
struct Workshop(PathBuf);

impl Workshop {
    fn make() -> Result<Self> {
        let path = env::current_dir()?.join(format!("ummunotify-check-{}", process::id()));
        fs::create_dir(&path).with_context(|| {
            format!("cannot make {path:?}; change to a folder that you can write to")
        })?;
        Ok(Self(path))
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

struct Outcome {
    wrong: u64,
    transfers: u64,
    protected_ranks: u64,
}

impl Outcome {
    fn read(output: &str) -> Option<Self> {
        let result = output.lines().find_map(|line| line.split_once(RESULT))?.0;
        // A launcher may put a label before it.
        let mut numbers = result
            .rsplit(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse);
        Some(Self {
            transfers: numbers.next()?,
            wrong: numbers.next()?,
            protected_ranks: count_protected_ranks(output),
        })
    }

    fn describe(&self) -> String {
        format!("{} of {}{RESULT}", self.wrong, self.transfers)
    }
}

impl Job {
    /// Returns all that it printed, if it succeeds.
    fn output_of(&self, command: &mut Command) -> Result<String> {
        let name = command.get_program().to_owned();
        let finished =
            deadline::run(command, self.limit).with_context(|| format!("cannot run {name:?}"))?;
        let lines = finished
            .output
            .lines()
            .filter(|line| line.contains(char::is_alphabetic));
        let beginning = lines.take(3).collect::<Vec<_>>().join(" ");
        ensure!(
            finished.status.success(),
            "{name:?} ended with {}: {beginning:.400}",
            finished.status
        );
        Ok(finished.output)
    }

    fn compile(&self, folder: &Path, sources: &[Source], options: &[&str]) -> Result<PathBuf> {
        let mut compiler = Command::new(env::var_os("MPICC").unwrap_or_else(|| "mpicc".into()));
        for (name, text) in sources {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("cannot write {path:?}"))?;
            if name.ends_with(".c") {
                compiler.arg(path);
            }
        }
        let program = folder.join("job");
        self.output_of(compiler.args(options).arg("-o").arg(&program))
            .context("cannot build the job; load your MPI's module, or set MPICC")?;
        Ok(program)
    }

    fn run(&self, program: &Path, environment: &Environment) -> Result<String> {
        let default = DEFAULT_LAUNCHER.map(OsString::from);
        let words = if self.launcher.is_empty() {
            &default[..]
        } else {
            &self.launcher
        };
        let mut launcher = Command::new(&words[0]);
        environment.give_to(launcher.args(&words[1..]).arg(program));
        self.output_of(&mut launcher)
    }

    /// Alone and protected, whatever the site's default is.
    pub(super) fn run_both_ways(
        &self,
        sources: &[Source],
        options: &[&str],
    ) -> Result<[Result<String>; 2]> {
        let workshop = Workshop::make()?;
        let program = self.compile(&workshop.0, sources, options)?;
        let present = Environment::present();
        let protected = || {
            let plan = Plan {
                report: true,
                json: true,
                stderr: true,
                ..Plan::default()
            };
            applied(
                &plan,
                Some(&Adapters::find(&present)?),
                &withdrawn(&present),
            )
        };
        Ok([
            self.run(&program, &applied(&Plan::off(), None, &present)?),
            protected().and_then(|environment| self.run(&program, &environment)),
        ])
    }

    pub(super) fn findings(&self) -> Vec<(&'static str, Finding)> {
        let read =
            |output: Result<String>| Outcome::read(&output?).context("the job printed no result");
        let [alone, protected] = match self.run_both_ways(&[SOURCE], &[]) {
            Ok(outputs) => outputs.map(read),
            Err(error) => return vec![("job alone", Err(error).into())],
        };
        let was_cached = protected.as_ref().is_ok_and(|it| it.protected_ranks > 0);
        let alone = alone.map(|outcome| judge_alone(&outcome, was_cached));
        let protected = protected.map(|outcome| judge_protected(&outcome));
        let or_failed = |finding: Result<_>| finding.unwrap_or_else(|error| Err(error).into());
        vec![
            ("job alone", or_failed(alone)),
            ("job in run", or_failed(protected)),
        ]
    }
}

fn judge_alone(outcome: &Outcome, was_cached: bool) -> Finding {
    let result = outcome.describe();
    if outcome.wrong > 0 {
        Finding::Warning(format!("{result}; jobs here need `ummunotify run`"))
    } else if was_cached {
        Finding::Ok(format!("{result}; this job tries only malloc and free"))
    } else {
        Finding::Warning(format!(
            "{result}, but the job may have used no registration cache"
        ))
    }
}

fn judge_protected(outcome: &Outcome) -> Finding {
    let result = outcome.describe();
    match (outcome.wrong, outcome.protected_ranks) {
        (0, 0) => Finding::Warning(format!(
            "{result}, but no rank had a protected cache; span two nodes, as in `ummunotify check \
             --job -- srun -N 2`"
        )),
        (0, ranks) => Finding::Ok(format!("{result}; {ranks} ranks had a protected cache")),
        _ => Finding::Failed(format!("{result}; see what `ummunotify run --report` says")),
    }
}
