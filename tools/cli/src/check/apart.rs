// SPDX-License-Identifier: BSD-2-Clause

//! Looks for the MPI stacks in another process. Their tools and libraries open the network card,
//! so on a sick node they can hang or crash, and UCX logs to standard output.

use std::{
    env,
    io::{self, Write},
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::json;

use super::{finding::Finding, stacks};
use crate::deadline;

/// The internal command that [`print_stacks`] serves, and the label of its answer.
pub const FIND_STACKS: &str = "find-stacks";

pub fn print_stacks() -> Result<ExitCode> {
    let rows = stacks::findings().map(|(name, finding)| {
        let (status, detail) = finding.parts();
        json!([name, status, detail])
    });
    let rows = json!(rows.collect::<Vec<_>>());
    writeln!(io::stdout(), "{FIND_STACKS} {rows}")?;
    Ok(ExitCode::SUCCESS)
}

fn ask(limit: Duration) -> Result<Vec<(String, Finding)>> {
    let finished = deadline::run(Command::new(env::current_exe()?).arg(FIND_STACKS), limit)?;
    let mut rows: Option<Vec<[String; 3]>> = None;
    for line in finished.output.lines() {
        match line.split_once(FIND_STACKS) {
            Some((_, answer)) => rows = serde_json::from_str(answer).ok(),
            None => _ = writeln!(io::stderr(), "{line}"),
        }
    }
    let Some(rows) = rows else {
        bail!("the search ended with {}", finished.status);
    };
    let finding = |[name, status, detail]: [String; 3]| (name, Finding::new(&status, detail));
    Ok(rows.into_iter().map(finding).collect())
}

pub(super) fn find_stacks(limit: Duration) -> Vec<(String, Finding)> {
    ask(limit).unwrap_or_else(|error| {
        let detail = format!("cannot tell which there are: {error:#}");
        vec![("stacks".into(), Finding::Warning(detail))]
    })
}
