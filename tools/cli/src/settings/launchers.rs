// SPDX-License-Identifier: BSD-2-Clause

//! How a plan that is made before the launcher gets to the ranks on other nodes.
//!
//! Open MPI's `mpirun` passes on only the variables that begin with `OMPI_`. So one of those
//! carries the plan, and the adapters tell `mpirun` to start each rank through this command. Its
//! lists of variables to pass on are of no use: they clash with a user's `-x`, or override it.
//!
//! `srun` passes on everything unless it is told not to, but a node may lack the adapters. Under
//! `--strict` this command is therefore the task prolog, whose failure ends the task.

use std::{env, ffi::OsStr, path::Path};

use anyhow::{Result, bail};
use serde_json::Value;
use ummunotify_job::agent::{self, AGENTS, COMMAND};

use super::{
    adapters::{Adapters, LOCATION},
    environment::{Environment, Setting},
    plan::Plan,
};

const TASK_PROLOG: &str = "SLURM_TASK_PROLOG";
const OPEN_MPI_CARRIER: &str = "OMPI_UMMUNOTIFY";
/// `srun` passes on what begins with `SLURM_` even with `--export=NONE`.
const SLURM_CARRIER: &str = "SLURM_UMMUNOTIFY";

/// `mpirun` splits an agent at spaces and equals signs, and gives it to a shell in double quotes.
fn own_path() -> Result<String> {
    let path = env::current_exe()?;
    let is_special = |c: char| c.is_whitespace() || c.is_control() || "\"$`\\!=".contains(c);
    match path.to_str().filter(|text| !text.contains(is_special)) {
        Some(text) => Ok(text.into()),
        None => bail!(
            "mpirun cannot start ranks through {path:?}; move this command to a plainer path, or \
             pass --local"
        ),
    }
}

pub(super) fn settings(
    plan: &Plan,
    adapters: &Adapters,
    base: &Environment,
) -> Result<Vec<Setting>> {
    let command = own_path()?;
    let carried = plan.settings().chain([(LOCATION, adapters.path.clone())]);
    let carried = carried.collect::<Value>().to_string();
    let mut settings = vec![(COMMAND, command.clone())];
    if plan.strict && base.get(TASK_PROLOG).is_none() {
        settings.extend([(TASK_PROLOG, command), (SLURM_CARRIER, carried.clone())]);
    }
    settings.push((OPEN_MPI_CARRIER, carried));
    Ok(settings)
}

pub(super) fn withdraw(environment: &mut Environment) {
    for name in AGENTS {
        let agent = environment.text(name).unwrap_or_default().to_owned();
        if agent::is_ours(&agent) {
            environment.put(name, agent.splitn(3, ' ').nth(2));
        }
    }
    let prolog = Path::new(environment.get(TASK_PROLOG).unwrap_or_default());
    if prolog.file_name() == Some(OsStr::new("ummunotify")) {
        environment.remove(TASK_PROLOG);
    }
    environment.remove(COMMAND);
    environment.remove(OPEN_MPI_CARRIER);
    environment.remove(SLURM_CARRIER);
}

/// The variables of the plan that a launcher has brought here, with the path of its adapters.
pub fn carried_plan(environment: &Environment) -> Option<Environment> {
    let values = [OPEN_MPI_CARRIER, SLURM_CARRIER].map(|name| environment.json(name));
    let mut carried = Environment::default();
    for name in Plan::variables().chain([LOCATION]) {
        carried.put(
            name,
            values.iter().find(|value| value.is_object())?[name].as_str(),
        );
    }
    Some(carried)
}
