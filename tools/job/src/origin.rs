// SPDX-License-Identifier: BSD-2-Clause

//! Which part of which job this process is.

use std::env;

/// This process's rank, if a launcher has given it one.
pub fn rank() -> Option<u32> {
    let variables = [
        "OMPI_COMM_WORLD_RANK",
        "PMIX_RANK",
        "PMI_RANK",
        "SLURM_PROCID",
    ];
    variables
        .into_iter()
        .find_map(|variable| env::var(variable).ok()?.parse().ok())
}

/// The scheduler's name for the job or, without a scheduler, the launcher's.
pub fn job() -> Option<String> {
    let variables = [
        "SLURM_JOB_ID",
        "PBS_JOBID",
        "LSB_JOBID",
        "FLUX_JOB_ID",
        "PMIX_NAMESPACE",
    ];
    variables
        .into_iter()
        .find_map(|variable| env::var(variable).ok().filter(|job| !job.is_empty()))
}

/// Slurm's number for the `srun` that started this process. A batch script has none.
pub fn step() -> Option<u32> {
    env::var("SLURM_STEP_ID").ok()?.parse().ok()
}

/// The name of this node.
pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
