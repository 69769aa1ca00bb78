// SPDX-License-Identifier: BSD-2-Clause

//! What has been asked for a job, and the `UMMUNOTIFY_` variables that say so.

use std::collections::BTreeSet;

use ummunotify_job::{
    notices::Notice,
    settings::{CACHE_FOR, LOG, Switch},
};

use super::environment::{Environment, Setting};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Protect,
    /// `--fallback hooks`.
    Hooks,
    Audit,
    Off,
}

const MODES: [(Mode, Switch); 3] = [
    (Mode::Off, Switch::Off),
    (Mode::Audit, Switch::Audit),
    (Mode::Hooks, Switch::Hooks),
];

#[derive(Clone, Default)]
pub struct Plan {
    pub mode: Mode,
    pub strict: bool,
    pub report: bool,
    pub renew_keys: bool,
    pub cache_for: BTreeSet<String>,
    pub json: bool,
    /// Messages go to standard error even if there is a log.
    pub stderr: bool,
    pub log: Option<String>,
    /// Launchers are left as they are.
    pub local: bool,
}

impl Plan {
    pub fn off() -> Self {
        Self {
            mode: Mode::Off,
            local: true,
            ..Self::default()
        }
    }

    pub fn of(environment: &Environment) -> Self {
        let is_on = |switch: Switch| {
            environment
                .get(switch.variable())
                .is_some_and(|value| switch.means_on(value))
        };
        let mode = MODES.into_iter().find(|(_, switch)| is_on(*switch));
        Self {
            mode: mode.map_or(Mode::Protect, |(mode, _)| mode),
            strict: is_on(Switch::Strict),
            report: is_on(Switch::Report),
            renew_keys: is_on(Switch::RenewKeys),
            cache_for: (environment.text(CACHE_FOR).unwrap_or_default().split(','))
                .map(|name| name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .collect(),
            json: is_on(Switch::Json),
            stderr: is_on(Switch::Stderr),
            log: environment
                .text(LOG)
                .filter(|log| !log.is_empty())
                .map(str::to_owned),
            local: false,
        }
    }

    /// The inner plan chooses the mode, and adds its options to the outer one's.
    pub fn within(self, outer: Self) -> Self {
        if self.mode == Mode::Off {
            return Self::off();
        }
        Self {
            strict: (self.strict || outer.strict) && self.mode != Mode::Audit,
            report: self.report || outer.report,
            renew_keys: self.renew_keys || outer.renew_keys,
            cache_for: &self.cache_for | &outer.cache_for,
            json: self.json || outer.json,
            stderr: self.stderr || (outer.stderr && self.log.is_none()),
            log: self.log.or(outer.log),
            ..self
        }
    }

    /// Whether each rank tells how it fared, even if all went well.
    pub fn is_reported(&self) -> bool {
        self.report || self.mode == Mode::Audit
    }

    /// Tells the log that is in force, if this plan leaves it.
    pub fn record_opting_out(&self, outer: &Self) {
        if let (Mode::Off, Some(log)) = (self.mode, &outer.log) {
            Notice::OptedOut.record(log);
        }
    }

    fn switches(&self) -> impl Iterator<Item = (Switch, bool)> + use<> {
        let modes = MODES.map(|(mode, switch)| (switch, self.mode == mode));
        modes.into_iter().chain([
            (Switch::Strict, self.strict),
            (Switch::Report, self.report),
            (Switch::RenewKeys, self.renew_keys),
            (Switch::Json, self.json),
            (Switch::Stderr, self.stderr),
        ])
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting> + use<> {
        let on = self.switches().filter(|(_, is_on)| *is_on);
        let names = Vec::from_iter(self.cache_for.iter().cloned()).join(",");
        on.map(|(switch, _)| switch.setting())
            .map(|(name, value)| (name, value.into()))
            .chain(self.log.clone().map(|log| (LOG, log)))
            .chain((!names.is_empty()).then_some((CACHE_FOR, names)))
    }

    /// The variables that would choose another mode.
    pub fn other_modes(&self) -> impl Iterator<Item = &'static str> {
        let others = MODES.into_iter().filter(|(mode, _)| *mode != self.mode);
        others.map(|(_, switch)| switch.variable())
    }

    /// Every variable that some plan sets.
    pub(super) fn variables() -> impl Iterator<Item = &'static str> {
        let switches = Self::default().switches();
        switches
            .map(|(switch, _)| switch.variable())
            .chain([LOG, CACHE_FOR])
    }
}
