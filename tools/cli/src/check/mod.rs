// SPDX-License-Identifier: BSD-2-Clause

//! `check`: is this node ready?

mod apart;
mod finding;
mod job;
mod node;
mod rdma;
mod stacks;
mod thorough;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use serde_json::json;

pub use self::apart::{FIND_STACKS, print_stacks};
use self::{finding::Finding, job::Job};
use crate::settings::{Adapters, Environment};

/// The seconds that these get, unless the user chooses.
const FOR_THE_STACKS: u32 = 60;
const FOR_A_JOB: u32 = 300;

/// If there is a launcher, a job is run too.
pub fn check(
    json: bool,
    launcher: Option<Vec<OsString>>,
    is_thorough: bool,
    timeout: Option<u32>,
) -> Result<ExitCode> {
    let limit = |usual| Duration::from_secs(timeout.unwrap_or(usual).into());
    let job = launcher.map(|launcher| Job {
        launcher,
        limit: limit(FOR_A_JOB),
    });
    if let Some(job) = job.as_ref().filter(|_| is_thorough) {
        return thorough::check(job, json);
    }
    let mut output = io::stdout().lock();
    let adapters = Adapters::find(&Environment::present());
    let mut findings = vec![
        ("kernel", node::kernel()),
        ("module", node::module()),
        ("device", node::device()),
        ("memlock", node::memlock()),
        ("rdma", rdma::devices()),
        ("adapters", adapters.map(|adapters| adapters.path).into()),
    ];
    let (names, stacks): (Vec<_>, Vec<_>) = apart::find_stacks(limit(FOR_THE_STACKS))
        .into_iter()
        .unzip();
    findings.extend(names.iter().map(String::as_str).zip(stacks));
    findings.push(("live test", node::live_test().into()));
    findings.extend(job.map(|job| job.findings()).unwrap_or_default());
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
