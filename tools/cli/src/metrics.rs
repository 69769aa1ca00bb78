// SPDX-License-Identifier: BSD-2-Clause

//! The module's counts since it was loaded, for Prometheus and for people.

use std::io::{self, Write};

use anyhow::Result;
use ummunotify::{Counts, Monitor};

use crate::module::{self, Build};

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

/// A node without the module is something to report, not an error.
fn families() -> Result<Vec<Family>> {
    let loaded = Build::loaded();
    let flag = |name, help, is_so: bool| Family::single(name, help, is_so.into());
    let help = "Whether the module is loaded";
    let mut families = vec![flag("module_loaded", help, loaded.is_some())];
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
    families.extend(counted(Monitor::open()?.counts()?));
    Ok(families)
}

pub fn print_for_prometheus(output: &mut impl Write) -> Result<()> {
    for family in families()? {
        family.print_for_prometheus(output)?;
    }
    Ok(())
}

/// Prints nothing if there are no counts to be had; `check` says why.
pub fn print_for_people(output: &mut impl Write) -> io::Result<()> {
    let Ok(counts) = Monitor::open().and_then(|monitor| monitor.counts()) else {
        return Ok(());
    };
    writeln!(output, "\nSince the module was loaded:")?;
    for Family { help, numbers, .. } in counted(counts) {
        let numbers = numbers.iter().map(|(value, it)| format!("{it} {value}"));
        let numbers = numbers.collect::<Vec<_>>().join(", ");
        writeln!(output, "  {help:14} {}", numbers.trim_end())?;
    }
    Ok(())
}
