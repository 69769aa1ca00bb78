// SPDX-License-Identifier: BSD-2-Clause

//! `stat`: who uses the device, from `/proc/PID/fdinfo`.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::{arguments::StatFormat, metrics};

type Row = Map<String, Value>;

/// Headings, and the fields under them.
const COLUMNS: [(&str, &str); 12] = [
    ("PID", "pid"),
    ("FD", "fd"),
    ("WATCHES", "watches"),
    ("PENDING", "pending"),
    ("BACKLOG", "backlog"),
    ("UNMAPPED", "hits_unmapped"),
    ("CLEARED", "hits_cleared"),
    ("DEVICE", "hits_device"),
    ("PROTECT", "hits_protection"),
    ("OTHER", "hits_other"),
    ("MERGES", "merges"),
    ("BYTES", "memory"),
];

/// The entries of a folder whose names are numbers, in order.
fn numbers_in(folder: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut numbers: Vec<_> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// `None` for other kinds of file, and for one that was closed meanwhile.
fn file_row(pid: u32, fd: u32) -> Option<Row> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
    let fields = info.lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("ummunotify-")?.split_once(':')?;
        Some((
            name.replace('-', "_"),
            Value::from(value.trim().parse::<u64>().ok()?),
        ))
    });
    let fields = Some(fields.collect::<Row>()).filter(|fields| !fields.is_empty())?;
    let command = fs::read(format!("/proc/{pid}/comm")).ok()?;
    let command = String::from_utf8_lossy(&command).trim_end().into();
    let identity = [("pid", pid.into()), ("fd", fd.into()), ("command", command)];
    Some(
        identity
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .chain(fields)
            .collect(),
    )
}

fn process_rows(pid: u32) -> io::Result<Vec<Row>> {
    let fds = numbers_in(format!("/proc/{pid}/fdinfo"))?;
    Ok(fds.into_iter().filter_map(|fd| file_row(pid, fd)).collect())
}

fn sample(pid: Option<u32>) -> Result<Vec<Row>> {
    let Some(pid) = pid else {
        let pids = numbers_in("/proc").context("cannot list /proc")?;
        return Ok(pids.into_iter().flat_map(process_rows).flatten().collect());
    };
    process_rows(pid).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow::anyhow!("there is no process {pid}"),
        _ => anyhow::anyhow!("cannot look at process {pid}: {error}; run as its owner or as root"),
    })
}

fn print_table(output: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(output, "No open file of /dev/ummunotify is in sight.");
    }
    let headings = COLUMNS.map(|(heading, _)| format!("{heading:>8}"));
    writeln!(output, "{} COMMAND", headings.join(" "))?;
    for row in rows {
        let cells = COLUMNS.map(|(_, field)| {
            format!("{:>8}", row.get(field).and_then(Value::as_u64).unwrap_or(0))
        });
        // A process chooses its own name, escape sequences and all.
        writeln!(
            output,
            "{} {}",
            cells.join(" "),
            row["command"].as_str().unwrap_or_default().escape_debug()
        )?;
    }
    Ok(())
}

pub fn stat(pid: Option<u32>, watch: bool, format: StatFormat) -> Result<ExitCode> {
    ensure!(
        format != StatFormat::Prometheus || (pid.is_none() && !watch),
        "the metrics are one sample of the whole node; leave out the process and --watch"
    );
    let mut output = io::stdout().lock();
    loop {
        match format {
            StatFormat::Prometheus => metrics::print_for_prometheus(&mut output)?,
            StatFormat::Json => writeln!(output, "{}", Value::from(sample(pid)?))?,
            StatFormat::Table => {
                let rows = sample(pid)?;
                if watch && output.is_terminal() {
                    write!(output, "\x1b[H\x1b[2J")?;
                }
                print_table(&mut output, &rows)?;
                if pid.is_none() {
                    metrics::print_for_people(&mut output)?;
                }
            }
        }
        if !watch {
            return Ok(ExitCode::SUCCESS);
        }
        thread::sleep(Duration::from_secs(1));
    }
}
