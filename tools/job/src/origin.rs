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
