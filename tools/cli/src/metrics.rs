// SPDX-License-Identifier: BSD-2-Clause

//! The module's counts since it was loaded, for Prometheus and for people.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use ummunotify::{Counts, Monitor};

use crate::{
    module::{self, Build},
    processes::{self, Using},
};

/// Numbers that differ in one label. A single number has an empty label.
struct Family {
    name: &'static str,
    help: &'static str,
    label: &'static str,
    numbers: Vec<(String, u64)>,
}

impl Family {
    fn single(name: &'static str, help: &'static str, number: u64) -> Self {
        Self::by("", name, help, [("", number)])
    }

    fn by<'a>(
        label: &'static str,
        name: &'static str,
        help: &'static str,
        numbers: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Self {
        let numbers = numbers.into_iter();
        Self {
            name,
            help,
            label,
            numbers: numbers.map(|(value, it)| (value.into(), it)).collect(),
        }
    }

    fn print_for_prometheus(&self, output: &mut impl Write) -> io::Result<()> {
        let (name, label) = (format!("ummunotify_{}", self.name), self.label);
        let kind = match name.ends_with("_total") {
            true => "counter",
            false => "gauge",
        };
        writeln!(output, "# HELP {name} {}.\n# TYPE {name} {kind}", self.help)?;
        for (value, number) in &self.numbers {
            let value = value.replace('\\', r"\\").replace('"', "\\\"");
            match label {
                "" => writeln!(output, "{name} {number}")?,
                _ => writeln!(output, "{name}{{{label}=\"{value}\"}} {number}")?,
            }
        }
        Ok(())
    }
}

fn counted(counts: Counts) -> [Family; 5] {
    let causes = [
        ("unmapped", counts.unmapped),
        ("cleared", counts.cleared),
        ("device", counts.device),
        ("protection", counts.protection),
        ("gone", counts.gone),
        ("other", counts.other),
    ];
    let results = [("kept", counts.kept), ("changed", counts.changed)];
    let limits = [
        ("watches", counts.refused_watches),
        ("files", counts.refused_files),
        ("pages", counts.refused_pages),
    ];
    [
        Family::single("watches_total", "Watches made", counts.watches),
        Family::by("cause", "invalidations_total", "Invalidations", causes),
        Family::single("seals_total", "Seals made", counts.seals),
        Family::by("result", "rechecks_total", "Rechecks", results),
        Family::by("limit", "refusals_total", "Calls refused", limits),
    ]
}

pub fn require_module() -> Result<()> {
    ensure!(
        module::is_loaded(),
        "the module is not loaded; as root, run `modprobe ummunotify`"
    );
    Ok(())
}

pub fn counts() -> Result<Counts> {
    require_module()?;
    Ok(Monitor::open()?.counts()?)
}

fn holders() -> io::Result<Family> {
    let holders = processes::holders()?;
    let kinds = [
        ("adapters", Using::Adapters),
        ("library", Using::Library),
        ("nothing", Using::Nothing),
        ("unknown", Using::Unknown),
    ];
    let count = |kind| holders.iter().filter(|it| it.using == kind).count() as u64;
    let numbers = kinds.map(|(name, kind)| (name, count(kind)));
    let help = "Processes that hold RDMA registrations";
    Ok(Family::by("using", "processes", help, numbers))
}

fn families(counts: Option<Counts>) -> Result<Vec<Family>> {
    let loaded = Build::loaded();
    let flag = |name, help, is_so: bool| Family::single(name, help, is_so.into());
    let help = "Whether the module is loaded";
    let mut families = vec![flag("module_loaded", help, loaded.is_some())];
    let help = "Whether the device can be opened and used";
    families.extend([flag("device_usable", help, counts.is_some()), holders()?]);
    let Some(loaded) = loaded else {
        return Ok(families);
    };
    let (help, version) = ("The loaded module's version", [(&*loaded.version, 1)]);
    families.push(Family::by("version", "module_info", help, version));
    if let Some(installed) = Build::installed() {
        let help = "Whether the installed module is not the loaded one";
        families.push(flag("module_outdated", help, installed != loaded));
    }
    let limits = ["watches", "files", "pages"].into_iter();
    let limits = limits.filter_map(|name| Some((name, module::user_limit(name)?)));
    let help = "What one user may hold";
    families.push(Family::by("limit", "user_limit", help, limits));
    families.extend(counts.into_iter().flat_map(counted));
    Ok(families)
}

/// A node without the module or its device is something to report, and no failure.
pub fn print_for_prometheus(output: &mut impl Write) -> Result<()> {
    let counts = counts();
    for family in families(counts.as_ref().ok().copied())? {
        family.print_for_prometheus(output)?;
    }
    // The collector ignores a comment, and cron would send standard error by mail each minute.
    if let Err(error) = counts {
        writeln!(output, "# There are no totals: {error}")?;
    }
    Ok(())
}

pub fn print_for_people(output: &mut impl Write, counts: Counts) -> io::Result<()> {
    writeln!(output, "\nSince the module was loaded:")?;
    for Family { help, numbers, .. } in counted(counts) {
        let numbers = numbers.iter().map(|(value, it)| format!("{it} {value}"));
        let numbers = numbers.collect::<Vec<_>>().join(", ");
        writeln!(output, "  {help:14} {}", numbers.trim_end())?;
    }
    Ok(())
}
