// SPDX-License-Identifier: BSD-2-Clause

//! The environment that puts the adapters into a job, and takes them out again.
//!
//! Settings nest, as when a user audits a job on a site that protects all jobs. So each change
//! first withdraws whatever an outer one made, and then makes its own.

mod adapters;
mod environment;
mod launchers;
mod plan;

use anyhow::Result;
use ummunotify_job::settings::{CATCHES, Catch, KDREG2, LIBFABRIC_MONITOR, Switch};

pub use self::{
    adapters::{Adapters, PRELOAD, PROBE, answer_probe, is_preloaded},
    environment::{Environment, Setting},
    launchers::{START_RANK, carried_plan},
    plan::{Mode, Plan},
};

/// The settings that turn the stacks' own monitors off, if the mode asks for that.
pub fn catches(mode: Mode, base: &Environment) -> impl Iterator<Item = Catch> + use<> {
    let has_kdreg2 = base.text(LIBFABRIC_MONITOR) == Some(KDREG2);
    let is_wanted = move |catch: &Catch| !(has_kdreg2 && catch.variable.starts_with("FI_"));
    CATCHES
        .into_iter()
        .filter(move |catch| mode == Mode::Protect && is_wanted(catch))
}

/// All that a plan sets but `LD_PRELOAD`, on top of an environment that has nothing of ours.
pub fn settings(
    plan: &Plan,
    adapters: Option<&Adapters>,
    base: &Environment,
) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for catch in catches(plan.mode, base) {
        settings.push((catch.variable, catch.value.into()));
        if let Some(own) = base.text(catch.variable) {
            settings.push((catch.kept_in, own.into()));
        }
    }
    settings.extend(plan.settings());
    if let Some(adapters) = adapters.filter(|_| !plan.local) {
        settings.extend(launchers::settings(plan, adapters, base)?);
    }
    Ok(settings)
}

/// The environment as its user had it, but for `LD_PRELOAD`, whose order is to be kept.
pub fn withdrawn(present: &Environment) -> Environment {
    let mut base = present.clone();
    // A user who opts out by the variable sets it on top of the settings that are to be undone.
    base.remove(Switch::Off.variable());
    // Users who have turned a monitor off themselves may depend on that.
    let outer = match is_preloaded(present) {
        true => Some(Plan::of(&base)),
        false => carried_plan(present).as_ref().map(Plan::of),
    };
    if outer.is_some_and(|outer| outer.mode == Mode::Protect) {
        for catch in CATCHES {
            if present.text(catch.variable) == Some(catch.value) {
                base.put(catch.variable, present.get(catch.kept_in));
            }
        }
    }
    Plan::variables()
        .chain(CATCHES.map(|catch| catch.kept_in))
        .for_each(|name| base.remove(name));
    launchers::withdraw(&mut base);
    base
}

/// The environment of a job that follows the plan.
pub fn applied(
    plan: &Plan,
    adapters: Option<&Adapters>,
    present: &Environment,
) -> Result<Environment> {
    let mut result = withdrawn(present);
    result.extend(settings(plan, adapters, &result)?);
    Ok(preloading(&result, adapters))
}

/// The same environment, with these adapters in `LD_PRELOAD` or with none.
pub fn preloading(environment: &Environment, adapters: Option<&Adapters>) -> Environment {
    let mut result = environment.clone();
    result.put(PRELOAD, adapters::preload(environment, adapters));
    result
}
