// SPDX-License-Identifier: BSD-2-Clause

//! Runs another program, and gives up on it in time.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create},
    process::{Pid, Signal, kill_process_group, set_parent_process_death_signal},
};

/// A tool that only prints a version has hung if it takes this long.
pub const FOR_A_TOOL: Duration = Duration::from_secs(10);

/// How long a launcher gets to end its ranks.
const GRACE: Duration = Duration::from_secs(3);

pub struct Finished {
    pub status: ExitStatus,
    /// Its standard output and standard error together.
    pub output: String,
}

/// The error is of the kind `TimedOut` if the program had to be ended.
pub fn run(command: &mut Command, limit: Duration) -> io::Result<Finished> {
    // Unlike a pipe, a file has an end even while some descendant holds it open.
    let mut file = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
    fcntl_setfl(&file, OFlags::APPEND)?;
    command
        .stdin(Stdio::null())
        .stdout(file.try_clone()?)
        .stderr(file.try_clone()?);
    // In a group of its own it misses the terminal's interrupt, so it is told when we end.
    // SAFETY: The closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let mut child = command.process_group(0).spawn()?;
    let Some(status) = wait(&mut child, limit)? else {
        let culprit = innermost_name(child.id()).unwrap_or_else(|| "it".into());
        // A process that is stuck in a driver outlives even the second signal.
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill_process_group(Pid::from_child(&child), signal);
            wait(&mut child, GRACE)?;
        }
        let message = format!("{culprit} did not end within {} seconds", limit.as_secs());
        return Err(io::Error::new(io::ErrorKind::TimedOut, message));
    };
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    let output = String::from_utf8_lossy(&output).into_owned();
    Ok(Finished { status, output })
}

/// The name of the descendant that a process is likeliest to be waiting for.
fn innermost_name(pid: u32) -> Option<String> {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/task/{pid}/{file}")).ok();
    let children = read("children").unwrap_or_default();
    let mut children = children.split_whitespace().flat_map(str::parse);
    (children.next_back().and_then(innermost_name))
        .or_else(|| Some(read("comm")?.trim_end().escape_debug().to_string()))
}

fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let began = Instant::now();
    while child.try_wait()?.is_none() && began.elapsed() < limit {
        thread::sleep(Duration::from_millis(10));
    }
    child.try_wait()
}
