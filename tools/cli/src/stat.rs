// SPDX-License-Identifier: BSD-2-Clause

//! `stat`: who uses the device, from `/proc/PID/fdinfo`, and who registers memory without it.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::{
    arguments::StatFormat,
    metrics,
    processes::{self, Holder, Using, command_of, numbers_in},
};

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
    let command = command_of(pid)?.into();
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

fn print_holders(output: &mut impl Write, holders: &[Holder]) -> io::Result<()> {
    let using = |what| holders.iter().filter(move |holder| holder.using == what);
    let count = using(Using::Nothing).count();
    writeln!(
        output,
        "\nProcesses that hold registrations and have no adapters: {count}"
    )?;
    for Holder { pid, .. } in using(Using::Nothing) {
        let command = command_of(*pid).unwrap_or_default();
        writeln!(output, "{pid:>8} {}", command.escape_debug())?;
    }
    match using(Using::Unknown).count() {
        0 => Ok(()),
        more => writeln!(
            output,
            "Processes with pinned memory that only root can look at: {more}"
        ),
    }
}

pub fn stat(pid: Option<u32>, watch: bool, format: StatFormat) -> Result<ExitCode> {
    let mut output = io::stdout().lock();
    if format == StatFormat::Prometheus {
        ensure!(
            pid.is_none() && !watch,
            "the metrics are one sample of the whole node; leave out the process and --watch"
        );
        metrics::print_for_prometheus(&mut output)?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        let rows = sample(pid)?;
        // Opening the device counts as a watch, so it is done only if the counts are shown.
        let counts = match (format, pid) {
            (StatFormat::Table, None) => metrics::counts().map(Some),
            _ => metrics::require_module().map(|()| None),
        };
        if format == StatFormat::Json {
            writeln!(output, "{}", Value::from(rows))?;
        } else {
            if watch && output.is_terminal() {
                write!(output, "\x1b[H\x1b[2J")?;
            }
            print_table(&mut output, &rows)?;
            let holders = match pid {
                Some(pid) => Vec::from_iter(processes::holder(pid)),
                None => processes::holders()?,
            };
            print_holders(&mut output, &holders)?;
            if let Ok(Some(counts)) = counts {
                metrics::print_for_people(&mut output, counts)?;
            }
        }
        if !watch {
            return counts.map(|_| ExitCode::SUCCESS);
        }
        if let Err(error) = counts {
            let _ = writeln!(io::stderr(), "ummunotify: {error:#}");
        }
        thread::sleep(Duration::from_secs(1));
    }
}
