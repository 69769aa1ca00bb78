// SPDX-License-Identifier: BSD-2-Clause

//! Has Open MPI's `mpirun` start each rank through the command.
//!
//! `mpirun` refuses to run if its agent is missing, as it would be in a container that inherits the
//! host's environment. So the settings only say where the command is. The adapters name it as the
//! agent when they find themselves in an `mpirun` that can see it.

use std::{env, ffi::OsString};

use rustix::fs::{Access, access};

/// The variable that holds the command's path, unless the launchers are to be left alone.
pub const COMMAND: &str = "UMMUNOTIFY_COMMAND";

/// The internal command through which `mpirun` starts a rank.
pub const START_RANK: &str = "start-rank";

/// For Open MPI 4 and 5. Each holds words that are put before the rank's command.
pub const AGENTS: [&str; 2] = ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"];

/// How the launcher's names begin. Distributions add suffixes, as in `mpirun.openmpi`.
const LAUNCHERS: [&str; 6] = ["mpirun", "mpiexec", "orterun", "prte", "oshrun", "shmemrun"];

/// Whether an agent is ours, perhaps with its user's own after it.
pub fn is_ours(agent: &str) -> bool {
    agent.split(' ').nth(1) == Some(START_RANK)
}

/// Names the agent if this process, whose program has this file name, is a launcher.
///
/// # Safety
///
/// No other thread uses the environment.
pub unsafe fn appoint(program: &[u8]) {
    if !LAUNCHERS
        .iter()
        .any(|it| program.starts_with(it.as_bytes()))
    {
        return;
    }
    let Some(command) = env::var_os(COMMAND).filter(|it| access(it, Access::EXEC_OK).is_ok())
    else {
        return;
    };
    for name in AGENTS {
        let theirs = env::var_os(name).filter(|it| !it.is_empty());
        if !theirs.iter().any(|it| is_ours(&it.to_string_lossy())) {
            let words = [command.clone(), START_RANK.into()]
                .into_iter()
                .chain(theirs);
            let agent: OsString = words.collect::<Vec<_>>().join(" ".as_ref());
            // SAFETY: The caller vouches for it.
            unsafe { env::set_var(name, agent) };
        }
    }
}
