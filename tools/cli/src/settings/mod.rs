// SPDX-License-Identifier: BSD-2-Clause

//! The environment that puts the adapters into a job, and takes them out again.
//!
//! Settings nest, as when a user audits a job on a site that protects all jobs. So each change
//! first withdraws whatever an outer one made, and then makes its own.

mod adapters;
mod containers;
mod environment;
mod launchers;
mod plan;

use std::ffi::OsStr;

use anyhow::Result;
use ummunotify_job::settings::{
    CATCHES, Catch, KDREG2, LIBFABRIC_MONITOR, OPEN_MPI_CATCH, STRICT_CATCHES, Switch,
};

pub use self::{
    adapters::{Adapters, FILE_NAME, PRELOAD, PROBE, answer_probe, is_preloaded},
    containers::MOUNT,
    environment::{Environment, Setting},
    launchers::carried_plan,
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

fn strict_catches(plan: &Plan) -> impl Iterator<Item = Catch> {
    STRICT_CATCHES.into_iter().filter(|_| plan.strict)
}

/// Sets the catches, and keeps the user's own values for the adapters to show.
fn setting(catches: impl Iterator<Item = Catch>, base: &Environment) -> Vec<Setting> {
    let mut settings = Vec::new();
    for catch in catches {
        settings.push((catch.variable, catch.value.into()));
        if let Some(own) = base.text(catch.variable) {
            settings.push((catch.kept_in, own.into()));
        }
    }
    settings
}

/// All that a plan sets but `LD_PRELOAD`, on top of an environment that has nothing of ours.
pub fn settings(
    plan: &Plan,
    adapters: Option<&Adapters>,
    base: &Environment,
) -> Result<Vec<Setting>> {
    let mut settings = setting(catches(plan.mode, base).chain(strict_catches(plan)), base);
    settings.extend(plan.settings());
    settings.extend(adapters.and_then(|adapters| containers::setting(adapters, base)));
    if let Some(adapters) = adapters.filter(|_| !plan.local) {
        settings.extend(launchers::settings(plan, adapters, base)?);
    }
    Ok(settings)
}

fn is_set(catch: Catch, environment: &Environment) -> bool {
    environment.text(catch.variable) == Some(catch.value)
}

/// Gives the user's own values back.
fn withdraw(catches: &[Catch], environment: &mut Environment) {
    for catch in catches {
        if is_set(*catch, environment) {
            let own = environment.get(catch.kept_in).map(OsStr::to_owned);
            environment.put(catch.variable, own);
        }
        environment.remove(catch.kept_in);
    }
}

/// Users may have turned a monitor off themselves, and depend on that.
fn has_our_catches(environment: &Environment) -> bool {
    let outer = match is_preloaded(environment) {
        true => Some(Plan::of(environment)),
        false => carried_plan(environment).as_ref().map(Plan::of),
    };
    // A user may set another mode's variable on top of them, but never spells this value as we do.
    outer.is_some_and(|outer| outer.mode == Mode::Protect) || is_set(OPEN_MPI_CATCH, environment)
}

/// The environment as its user had it, but for `LD_PRELOAD`, whose order is to be kept.
pub fn withdrawn(present: &Environment) -> Environment {
    let mut base = present.clone();
    // A user who opts out by the variable sets it on top of the settings that are to be undone.
    base.remove(Switch::Off.variable());
    if has_our_catches(&base) {
        withdraw(&CATCHES, &mut base);
    }
    withdraw(&STRICT_CATCHES, &mut base);
    Plan::variables().for_each(|name| base.remove(name));
    launchers::withdraw(&mut base);
    containers::withdraw(&mut base);
    base
}

/// An environment that has the settings already, perhaps with its user's changes, and now gets this
/// plan's options.
pub fn restated(plan: &Plan, present: &Environment) -> Environment {
    let mut result = present.clone();
    if plan.mode != Mode::Protect && has_our_catches(present) {
        withdraw(&CATCHES, &mut result);
    }
    withdraw(&STRICT_CATCHES, &mut result);
    result.extend(setting(strict_catches(plan), &result));
    Plan::variables().for_each(|name| result.remove(name));
    result.extend(plan.settings());
    containers::give_way(&mut result);
    result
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
    // Apptainer does not start if the source of a mount is missing.
    if adapters.is_none() {
        containers::withdraw(&mut result);
    }
    result
}
