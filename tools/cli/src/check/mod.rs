// SPDX-License-Identifier: BSD-2-Clause

//! `check`: is this node ready?

mod finding;
mod node;
mod rdma;
mod stacks;

use std::{
    fs::File,
    io::{self, LineWriter, Write},
    os::fd::AsFd,
    process::ExitCode,
};

use anyhow::Result;
use serde_json::json;

use self::finding::Finding;
use crate::settings::find_adapters;

/// Keeps standard output for the report alone: UCX logs there as it loads and unloads.
fn take_output() -> io::Result<impl Write> {
    let original = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(LineWriter::new(File::from(original)))
}

pub fn check(json: bool) -> Result<ExitCode> {
    let mut output = take_output()?;
    let mut findings = vec![
        ("kernel", node::kernel()),
        ("module", node::module()),
        ("device", node::device()),
        ("memlock", node::memlock()),
        ("rdma", rdma::devices()),
        ("adapters", find_adapters().into()),
    ];
    findings.extend(stacks::findings());
    findings.push(("live test", node::live_test().into()));
    let ready = !findings
        .iter()
        .any(|(_, finding)| matches!(finding, Finding::Failed(_)));

    let rows = findings
        .iter()
        .map(|(name, finding)| (name, finding.parts()));
    if json {
        let row =
            |(name, (status, detail))| json!({"name": name, "status": status, "detail": detail});
        let checks: Vec<_> = rows.map(row).collect();
        writeln!(output, "{}", json!({"ready": ready, "checks": checks}))?;
    } else {
        for (name, (status, detail)) in rows {
            writeln!(output, "{status:8} {name:10} {detail}")?;
        }
        writeln!(
            output,
            "This node is {}.",
            if ready { "ready" } else { "not ready" }
        )?;
    }
    Ok(ExitCode::from(u8::from(!ready)))
}
