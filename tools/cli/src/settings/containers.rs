// SPDX-License-Identifier: BSD-2-Clause

//! Brings the adapters into Apptainer's containers, which inherit the other settings.
//!
//! Job scripts often overwrite `APPTAINER_BIND`, and setting that would make Apptainer ignore a
//! script's `SINGULARITY_BIND`. Few use the variable for `--mount`.

use super::{
    adapters::Adapters,
    environment::{Environment, Setting},
};

pub const MOUNT: &str = "APPTAINER_MOUNT";
const OLDER_NAME: &str = "SINGULARITY_MOUNT";

/// The unusual order of the fields marks our mount.
const START: &str = "readonly,type=bind,\"source=";

/// A user's own mounts are left alone. A line break would have to part them from ours, and Slurm's
/// prolog cannot print one.
pub(super) fn setting(adapters: &Adapters, base: &Environment) -> Option<Setting> {
    if base.get(MOUNT).or(base.get(OLDER_NAME)).is_some() {
        return None;
    }
    // The fields are those of a CSV file.
    let path = adapters.files.replace('"', "\"\"");
    Some((MOUNT, format!("{START}{path}\",\"destination={path}\"")))
}

/// Apptainer would ignore the older variable, which a job has set since we set ours.
pub(super) fn give_way(environment: &mut Environment) {
    if environment.get(OLDER_NAME).is_some() {
        withdraw(environment);
    }
}

pub(super) fn withdraw(environment: &mut Environment) {
    let is_ours = |mounts: &str| mounts.starts_with(START) && !mounts.contains('\n');
    if environment.text(MOUNT).is_some_and(is_ours) {
        environment.remove(MOUNT);
    }
}
