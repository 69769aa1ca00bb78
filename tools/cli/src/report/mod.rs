// SPDX-License-Identifier: BSD-2-Clause

//! `report`: sums up the messages of a job or of a site.

mod files;
mod ranks;
mod reader;
mod summary;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use self::{
    files::Unread,
    ranks::{Ranks, State},
    reader::Reader,
    summary::Summary,
};
use crate::arguments::Logs;

/// The exit status with `--exit-code`. A mistake on the command line has 2.
const WRONG_DATA: u8 = 3;

pub fn report(logs: Logs) -> Result<ExitCode> {
    let mut reader = Reader::new(Ranks::of_job(logs.job));
    let unread = files::read_all(&mut reader, &logs.paths);
    let summary = Summary::of(&reader.ranks, reader.skipped, &unread);
    let mut output = io::stdout().lock();
    if logs.json {
        writeln!(output, "{}", summary.to_json())?;
    } else {
        summary.print(&mut output)?;
    }
    output.flush()?;
    for Unread { path, reason } in &unread {
        let _ = writeln!(io::stderr(), "ummunotify: cannot read {path:?}: {reason}");
    }
    if let Some(reason) = summary.why_empty().filter(|_| logs.json) {
        let _ = writeln!(io::stderr(), "ummunotify: {reason}");
    }
    let is_in_doubt = summary.why_empty().is_some() || reader.skipped.unreadable > 0;
    Ok(if logs.exit_code && summary.has_wrong_data() {
        ExitCode::from(WRONG_DATA)
    } else if !unread.is_empty() || (logs.exit_code && is_in_doubt) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// By the messages in a job's output.
pub fn count_protected_ranks(output: &str) -> u64 {
    let mut reader = Reader::new(Ranks::of_job(None));
    // Reading from memory cannot fail.
    let _ = reader.read(output.as_bytes());
    Summary::of(&reader.ranks, reader.skipped, &[]).ranks_in(State::Protected)
}
