// SPDX-License-Identifier: BSD-2-Clause

//! `report`: sums up the messages of a job or of a site.

mod ranks;
mod reader;
mod summary;

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use self::{
    ranks::{Ranks, State},
    reader::Reader,
    summary::Summary,
};

fn read_path(reader: &mut Reader, path: &Path) -> Result<()> {
    let context = || format!("cannot read {path:?}");
    if path == Path::new("-") {
        return reader.read(io::stdin().lock()).with_context(context);
    }
    if !path.is_dir() {
        let file = File::open(path).with_context(context)?;
        return reader.read(BufReader::new(file)).with_context(context);
    }
    // Any user may have put a link or a FIFO into a site's folder.
    for entry in fs::read_dir(path).with_context(context)? {
        let entry = entry.with_context(context)?;
        if entry.file_type().is_ok_and(|kind| kind.is_file()) {
            read_path(reader, &entry.path())?;
        }
    }
    Ok(())
}

pub fn report(paths: &[PathBuf], job: Option<String>, json: bool) -> Result<ExitCode> {
    let mut reader = Reader::new(Ranks::of_job(job));
    if paths.is_empty() {
        read_path(&mut reader, Path::new("-"))?;
    }
    paths
        .iter()
        .try_for_each(|path| read_path(&mut reader, path))?;
    let summary = Summary::of(&reader.ranks, reader.skipped);
    let mut output = io::stdout().lock();
    match json {
        true => writeln!(output, "{}", summary.to_json())?,
        false => summary.print(&mut output)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// By the messages in a job's output.
pub fn count_protected_ranks(output: &str) -> u64 {
    let mut reader = Reader::new(Ranks::of_job(None));
    // Reading from memory cannot fail.
    let _ = reader.read(output.as_bytes());
    Summary::of(&reader.ranks, reader.skipped).ranks_in(State::Protected)
}
